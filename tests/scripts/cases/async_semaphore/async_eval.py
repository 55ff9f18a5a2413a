import asyncio, json, os, time
from openai import AsyncOpenAI

client = AsyncOpenAI()

async def summarise(sem, i):
    async with sem:
        t = time.time()
        try:
            r = await asyncio.wait_for(client.chat.completions.create(model=os.environ["MODEL"],
                    messages=[{"role": "user", "content": f"Summarise chapter {i}"}]), timeout=30)
        except asyncio.TimeoutError:
            return {"i": i, "text": None}
        await asyncio.sleep(0.01)  # be nice to the API
        print("chapter", i, "ok")
        return {"i": i, "text": r.choices[0].message.content, "latency": round(time.time() - t, 4)}

async def main():
    sem = asyncio.Semaphore(3)
    rows = await asyncio.gather(*[summarise(sem, i) for i in range(1, 10)], return_exceptions=True)
    rows = [r for r in rows if isinstance(r, dict)]
    with open("summaries.json", "w") as f:
        json.dump(rows, f, indent=1)
    print(len(rows), "summaries")
    await client.close()

asyncio.run(main())
