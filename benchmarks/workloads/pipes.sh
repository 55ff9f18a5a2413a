# COUNT shell pipelines, each with a file of its own.
mkdir -p out
for n in $(seq "$1"); do
  seq "$n" $((n + 20)) | awk '{print $1 * $1}' | sort -r > "out/$n.txt"
done
cat out/*.txt | wc -l
