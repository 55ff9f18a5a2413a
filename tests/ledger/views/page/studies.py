"""The studies that the page's tests read, and their provider."""

import sys

from tests.support.project import ASK
from tests.support.provider import completion

HOSTILE = '</script></pre><script>document.title="owned"</script><img src=x onerror="document.title=1">\x1b[2J\u202e'
ODD_NAME = '"><svg onload=x>$\\b{$ 漢'
CONTROL, TREATED = (f"a long name that both of the arms share, {end}" for end in ("control", "treated"))
LONG = "lorem ipsum " * 250 + "Bandersnatch" + " dolor sit" * 300
TURNS = 50

PROTOCOL = """\
question = "Is <i>this</i> text?"
limitations = ["Few cells."]
[budget]
calls = 200
[prices]
m = { input = 1000, output = 2000 }
"""
ATTESTED = '[[attest]]\nvia = "response"\nmodels = { m = "m" }\n'

ARMS = f"""
@ledger.action
def weigh(thing):
    return len(thing)

def trial(arm, n):
    treated = arm == {TREATED!r}
    ledger.fact("needle", {{"n": n, "__proto__": {HOSTILE!r}}})
    ledger.fact("answer", ask(f"Is needle-{{n}} quick {{'😀 if treated' * treated}}?"))
    weigh("pebble")
    ledger.score("distance", 1500.16 + 0.29 * treated + [-1, 0, 1, 0][n] * (1 + treated))
    ledger.score("share", 0.99996)
    ledger.score({ODD_NAME!r}, [float("nan"), float("inf"), 1e308, 0][n])
    with ledger.task(check=1):
        ledger.score("inner", n)
    if n == 0:
        ask("Be long." if treated else "Be hostile.")
    if n == 1 and treated:
        ask("State no usage.")
    if n == 2 and not treated:
        chat = [{{"role": "system", "content": "Count along."}}]
        for turn in range({TURNS}):
            chat.append({{"role": "user", "content": f"This is the message of turn {{turn}} in a long chat."}})
            chat.append({{"role": "assistant", "content": ask("", messages=chat)}})
    if n == 3:
        raise ValueError("<b>broke</b>")

ledger.map(trial, [{{"arm": arm, "n": n}} for arm in ({CONTROL!r}, {TREATED!r}) for n in range(4)], concurrency=1)
"""

FREEZING = """
def trial(text):
    ask(text)
    ledger.score("right", len(text) + 0.5062)
ledger.map(trial, [{"text": text} for text in ("a", "bb", "swapped", "c")], concurrency=1)
"""

_PLAIN = ASK.replace(", ledger", "")
PIPELINE = {
    "ledger.toml": "",
    "words.txt": "apple\npear\nplum\n",
    "all.sh": f"set -e\n{sys.executable} generate.py\n{sys.executable} judge.py\n",
    "generate.py": _PLAIN + "with open('answers.txt', 'w') as out:\n"
    "    for word in open('words.txt').read().split():\n"
    "        print(ask(f'Define the word {word}'), file=out)\n",
    "judge.py": _PLAIN + "with open('grades.csv', 'w', encoding='utf-8-sig') as out:\n"
    "    print('answer,grade', file=out)\n"
    "    for grade, line in zip((9, 10, 2), open('answers.txt').read().splitlines()):\n"
    "        ask(f'Grade this answer: {line}', model='judge')\n"
    "        print(f'<b>{line}</b>,{grade}', file=out)\n"
    "open('plot.svg', 'w').write('<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"120\" height=\"60\">'\n"
    '    \'<script>parent.document.title=1</script><rect width="80" height="40"/></svg>\')\n'
    "print('mean grade 7')\n",
}


def answer(request, reply):
    if request.prompt == "swapped":
        reply.chat(f"QUARANTINED-TEXT-{request.number}", model="another")
    elif request.prompt == "State no usage.":
        reply.send({name: value for name, value in completion("None stated.").items() if name != "usage"})
    else:
        canned = {"Be hostile.": HOSTILE, "Be long.": LONG}
        reply.chat(canned.get(request.prompt, f"You said {request.prompt.upper()} and I agree"))
