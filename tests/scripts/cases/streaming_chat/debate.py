import os, sys, time
from openai import OpenAI

client = OpenAI()
history = [{"role": "system", "content": "You are in a debate. Be brief."}]
ttft = []
for turn in ["Tabs are better than spaces.", "Why do you think so?", "Give your closing statement in a few short words and then stop talking."]:
    history.append({"role": "user", "content": turn})
    t0, parts = time.perf_counter(), []
    stream = client.chat.completions.create(model=os.environ["MODEL"], messages=history, stream=True, stream_options={"include_usage": True})
    for chunk in stream:
        if chunk.usage:
            print(f" [{chunk.usage.completion_tokens} tokens]", end="")
        if not chunk.choices or not chunk.choices[0].delta.content:
            continue
        if not parts:
            ttft.append(time.perf_counter() - t0)
        parts.append(chunk.choices[0].delta.content)
        sys.stdout.write(parts[-1]); sys.stdout.flush()
    print()
    history.append({"role": "assistant", "content": "".join(parts)})

print("mean time to first token %.4fs" % (sum(ttft) / len(ttft)))
with open("transcript.md", "w") as f:
    f.writelines(f"**{m['role']}**: {m['content']}\n\n" for m in history)
