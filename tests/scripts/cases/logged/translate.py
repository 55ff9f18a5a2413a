import logging, os, sys, time
import httpx

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s",
                    handlers=[logging.FileHandler("run.log", encoding="utf-8"), logging.StreamHandler(sys.stdout)])
log = logging.getLogger("translate")

out = []
for lang in ["French", "German", "Japanese"]:
    start = time.perf_counter()
    r = httpx.post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", headers={"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
                   json={"model": os.environ["MODEL"], "messages": [{"role": "user", "content": f"Say 'good morning' in {lang}"}]})
    log.info("%s finished in %.4fs", lang, time.perf_counter() - start)
    text = r.json()["choices"][0]["message"]["content"]
    if "morning" in text:
        log.warning("%s looks untranslated", lang)
    out.append(lang + "\t" + text)

open("translations.tsv", "w", encoding="utf-8").write("\n".join(out))
log.info("done")
