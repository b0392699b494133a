"""litellm, set up for judging. Its import takes seconds and 230 MB, so it waits for the first call."""

import asyncio
import gc
import logging
import os
import warnings
from datetime import datetime
from functools import cache
from typing import Any


async def load_litellm() -> Any:
    return _litellm() if _litellm.cache_info().currsize else await asyncio.to_thread(_litellm)


def new_call_log(model: str, messages: list[dict[str, str]]) -> Any:
    """For `litellm_logging_obj`. It tells whether the request was `sent`, and keeps the `raw_reply`."""
    started = datetime.now()  # noqa: DTZ005 - litellm subtracts it from local times
    return _call_log_class()(model, messages, False, "acompletion", started, "judge", "judge")


@cache
def _litellm() -> Any:
    for local_copy in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS"):
        os.environ.setdefault(f"LITELLM_LOCAL_{local_copy}", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")  # or it loads whatever .env file it finds
    import litellm

    warnings.filterwarnings("ignore", ".*`ReadOnly` qualifier")  # pydantic's remarks on litellm's own types
    litellm.suppress_debug_info = True
    logging.getLogger("LiteLLM").disabled = True  # its messages can hold keys and prompts
    gc.freeze()  # or each full collection would walk all of its objects, and stall every call
    return litellm


@cache
def _call_log_class() -> Any:
    from litellm.litellm_core_utils.litellm_logging import Logging

    class CallLog(Logging):
        """litellm's own prices every call and builds reports that nobody here reads, at half of a call's CPU."""

        sent = False
        raw_reply: object = None

        def pre_call(self, *_: Any, **__: Any) -> None:
            self.sent = True

        def post_call(self, original_response: object, *_: Any, **__: Any) -> None:
            self.raw_reply = original_response

        def _ignore(self, *_: Any, **__: Any) -> None:
            return None

        async def _ignore_later(self, *_: Any, **__: Any) -> None:
            return None

        response_cost_calculator = failure_handler = _ignore
        async_success_handler = async_failure_handler = _ignore_later

    return CallLog
