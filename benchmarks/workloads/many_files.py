"""Reads every file under data/."""

from pathlib import Path

print(sum(len(path.read_text()) for folder in sorted(Path("data").iterdir()) for path in sorted(folder.iterdir())))
