# COUNT calls with curl.
for n in $(seq "$1"); do
  curl -s "$OPENAI_BASE_URL/chat/completions" --json '{"model": "m", "messages": [], "seed": '"$n"'}' | cut -c-40
done
