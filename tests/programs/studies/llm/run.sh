set -e
llm -m gpt-4o-mini "What is 1 + 4?" > answers.txt
for n in 2 3 4; do
    llm --continue "What is $n + 4?" >> answers.txt
done
llm logs --count 0 --json > log.json
