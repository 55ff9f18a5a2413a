- id: seals-check
  name: seals check
  description: Refuse a commit while files differ from their seal.
  entry: seals check
  language: python
  pass_filenames: false
  always_run: true
