import pytest

from tracegrade.evaluators.models import Price, model_facts


def test_cached_tokens_are_among_the_input_tokens():
    assert Price(input=2, output=10, cached_input=1).cost(1_000_000, 100_000, 500_000) == 2.5
    assert Price(input=2, output=10).cost(1_000_000, 100_000, 500_000) == 3


def test_prices_are_for_a_million_tokens():
    facts = model_facts("gpt-4o-mini-2024-07-18")
    assert (facts.price, facts.context_tokens) == (Price(input=0.15, output=0.6, cached_input=0.075), 128_000)


@pytest.mark.parametrize(
    ("spelling", "listed"),
    [
        ("openai/gpt-4o-mini", "gpt-4o-mini"),
        ("openai:gpt-4o-mini", "gpt-4o-mini"),
        ("openai/responses/gpt-4o", "gpt-4o"),
        ("anthropic/claude-haiku-4-5", "claude-haiku-4-5"),
        ("models/gemini-2.5-flash", "gemini/gemini-2.5-flash"),
        ("vertex_ai/gemini-2.5-pro", "gemini-2.5-pro"),
        ("bedrock/converse/us.amazon.nova-pro-v1:0", "us.amazon.nova-pro-v1:0"),
        ("ft:gpt-4o-mini-2024-07-18:acme::a1b2", "ft:gpt-4o-mini-2024-07-18"),
    ],
)
def test_other_spellings_find_the_same_price(spelling, listed):
    assert model_facts(spelling).price == model_facts(listed).price is not None


@pytest.mark.parametrize(
    "model",
    [
        "hosted_vllm/deepseek-chat",
        "ollama_chat/gpt-4o",
        "my-gateway/gpt-4o",
        "openai/claude-haiku-4-5",
        "azure/my-deployment",
        "gpt-4o-2099-01-01",
        "ollama/llama3",
        "sample_spec",
        "/",
        "",
    ],
)
def test_another_sellers_or_releases_price_is_never_borrowed(model):
    assert model_facts(model).price is None


def test_a_context_size_holds_whoever_serves_the_model():
    assert model_facts("my-gateway/gpt-4o-2099-01-01").context_tokens == 128_000


def test_a_long_input_has_its_own_price():
    facts = model_facts("gemini-2.5-pro")
    assert facts.price_for(200_000) == facts.price
    assert facts.price_for(200_001).input == 2 * facts.price.input
