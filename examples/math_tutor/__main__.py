"""Ask the tutor one question: python -m examples.math_tutor "What is 12 + 30 - 5?" """

import sys
from contextlib import closing

from examples.math_tutor.agent import MathTutor

with closing(MathTutor()) as tutor:
    answer, trace_id = tutor.ask(" ".join(sys.argv[1:]))
print(f"{answer}\ntrace {trace_id}")
