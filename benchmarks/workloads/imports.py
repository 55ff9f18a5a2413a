"""A short script that imports two large packages."""

import openai
import pandas

print(openai.__name__, pandas.__name__)
