set -e
python study.py
sort topics.txt > sorted.txt
echo done
