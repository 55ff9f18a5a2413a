// COUNT calls, one after another ("serial") or all at once as streams of 50 chunks ("streams").
import fs from "fs";

const [manner, count] = [process.argv[2], Number(process.argv[3])];

async function ask(number, query = "") {
  const content = `Question ${number}. ${"Say more about it. ".repeat(25)}`;
  const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions${query}`, {
    method: "POST",
    headers: {"content-type": "application/json", authorization: `Bearer ${process.env.OPENAI_API_KEY}`},
    body: JSON.stringify({model: "m", messages: [{role: "user", content}]}),
  });
  if (!reply.ok) throw new Error(await reply.text());
  await reply.text();
}

await ask("first"); // the gateway starts at its first call
const began = performance.now();
if (manner === "serial") for (let number = 0; number < count; number++) await ask(number);
else await Promise.all(Array.from({length: count}, (_, number) => ask(number, "?chunks=50")));
fs.writeFileSync("../seconds", String((performance.now() - began) / 1000));
