"""Chat with the tutor, or serve it.

python -m examples.math_tutor "What is 12 + 30 - 5?" "And 7 * 6?"
python -m examples.math_tutor --serve 8000
"""

import argparse
import os
import uuid
from contextlib import closing

from examples.math_tutor.agent import MathTutor
from examples.math_tutor.scripted_model import ScriptedModel
from examples.math_tutor.web import serve

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("questions", nargs="*", help="the turns of one conversation")
parser.add_argument("--serve", type=int, metavar="PORT", help="answer POST /chat on this port")
arguments = parser.parse_args()
if not arguments.questions and arguments.serve is None:
    parser.error("give a question, or --serve")

model = ScriptedModel(
    from_memory=os.environ.get("TUTOR_PROMPT") == "memory", token_expired=os.environ.get("TUTOR_TOKEN") == "expired"
)
with closing(MathTutor(model=model)) as tutor:
    if arguments.serve is not None:
        serve(tutor, arguments.serve)
    session_id = str(uuid.uuid4())
    for question in arguments.questions:
        answer, trace_id = tutor.ask(question, session_id)
        print(f"{answer}\ntrace {trace_id}")
