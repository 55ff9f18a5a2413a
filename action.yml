name: seals check
description: Fail when files no longer match their sealtrail seal, or the seal's key is not the pinned one.
inputs:
  trust:
    description: Fingerprints of the trusted keys, from `seals fingerprint`. Take them from outside the change, as docs/ci.md shows.
    required: true
  seal:
    description: The seal to check. By default, those that `seals check` takes from each *.seals/ folder.
    default: ""
  working-directory:
    description: The project folder. The other paths are relative to it.
    default: .
  junit:
    description: Where to write a JUnit report, if one is wanted.
    default: ""
  python:
    description: A Python of version 3.11 or later.
    default: python3
runs:
  using: composite
  steps:
    # -I keeps a venv.py or a pip/ in the checkout from running in place of the real ones.
    - name: Install sealtrail
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/sealtrail"
        "$RUNNER_TEMP/sealtrail/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
    # An empty SEALS_HOME: a self-hosted runner's own key must not be trusted.
    - name: Check the seals
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SEALS_TRUST: ${{ inputs.trust }}
        SEAL: ${{ inputs.seal }}
        JUNIT: ${{ inputs.junit }}
      run: |
        SEALS_HOME="$(mktemp -d "$RUNNER_TEMP/seals.XXXXXX")"
        export SEALS_HOME
        "$RUNNER_TEMP/sealtrail/bin/seals" check ${JUNIT:+--junit "$JUNIT"} -- ${SEAL:+"$SEAL"}
