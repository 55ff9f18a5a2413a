import os
import pandas as pd
from openai import OpenAI

client = OpenAI()
df = pd.read_csv("data/reviews.csv")
df = df.dropna(subset=["text"])
# df = df.head(2)  # debugging

def label(text):
    r = client.chat.completions.create(model=os.environ["MODEL"], temperature=0,
        messages=[{"role": "system", "content": "Answer positive or negative."},
                  {"role": "user", "content": text}])
    return r.choices[0].message.content.strip()

df["raw"] = df.text.apply(label)
df["pred"] = df.raw.str.contains("good|great", case=False).map({True: "pos", False: "neg"})
df["ok"] = df.pred == df.gold
df.to_csv("labelled.csv", index=False)
print(df.groupby("gold").ok.agg(["mean", "count"]))
print(pd.crosstab(df.gold, df.pred))
