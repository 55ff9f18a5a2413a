import os
import openai
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random_exponential

client = openai.OpenAI(max_retries=0)

@retry(wait=wait_random_exponential(multiplier=0.02, max=0.1), stop=stop_after_attempt(3), reraise=True,
       retry=retry_if_exception_type((openai.APIError, ValueError)),
       before_sleep=lambda s: print("retry", s.attempt_number, repr(s.outcome.exception())))
def judge(history):
    text = client.chat.completions.create(model=os.environ["MODEL"], messages=history).choices[0].message.content
    if "SCORE:" not in text:
        history += [{"role": "assistant", "content": text}, {"role": "user", "content": "Use the format SCORE: 3"}]
        raise ValueError("no score in reply")
    return int(text.split("SCORE:")[1].split()[0])

scores = {}
for essay in ["Cats are liquid.", "Water boils at 100 C at sea level.", "2 is the only even prime."]:
    try:
        scores[essay] = judge([{"role": "user", "content": "Grade this from 1 to 5. " + essay}])
    except ValueError:
        scores[essay] = None
print(scores)
