import difflib, os
import multiprocessing as mp
import requests

def work(sentence):
    r = requests.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", headers={"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
                      json={"model": os.environ["MODEL"], "messages": [{"role": "user", "content": "Paraphrase: " + sentence}]})
    para = r.json()["choices"][0]["message"]["content"]
    return sentence, difflib.SequenceMatcher(None, sentence, para).ratio()

if __name__ == "__main__":
    sents = ["The cat sat.", "It rained all week.", "Prices rose again in March.", "Nobody came.", "The test was too easy.", "We left early."]
    with mp.Pool(3) as pool:
        res = dict(pool.imap_unordered(work, sents))
    with open("overlap.txt", "w") as f:
        for s in sents:
            print(f"{res[s]:.3f}\t{s}", file=f)
    print("max overlap", round(max(res.values()), 3))
