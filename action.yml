name: whypending check
description: Say before the merge whether these Kubernetes manifests will get their pods onto nodes.

inputs:
  manifests:
    description: Rendered files or folders, one on each line.
    required: true
  namespace:
    description: For the manifests that name none.
    default: ""
  snapshot:
    description: A file from `whypending snapshot`, to use in place of the cluster in KUBECONFIG.
    default: ""
  context:
    description: The kubeconfig context to use.
    default: ""
  policy:
    description: A YAML file of remedies never to show.
    default: ""
  fail-on-unknown:
    description: Whether the step also fails when the outcome cannot be known.
    default: "false"

outputs:
  status:
    description: 0 if all fit, 4 if any would or may stick, and 5 if that cannot be known.
    value: ${{ steps.check.outputs.status }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install whypending
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/whypending"
        "$RUNNER_TEMP/whypending/bin/pip" install --quiet \
          -r "$GITHUB_ACTION_PATH/requirements.txt" "$GITHUB_ACTION_PATH"
    - id: check
      name: Check the manifests
      shell: bash
      # Inputs reach the script only as variables, so that none is read as shell.
      env:
        MANIFESTS: ${{ inputs.manifests }}
        NAMESPACE: ${{ inputs.namespace }}
        SNAPSHOT: ${{ inputs.snapshot }}
        CONTEXT: ${{ inputs.context }}
        POLICY: ${{ inputs.policy }}
        FAIL_ON_UNKNOWN: ${{ inputs.fail-on-unknown }}
      run: |
        mapfile -t manifests < <(grep . <<< "$MANIFESTS")
        status=0
        "$RUNNER_TEMP/whypending/bin/whypending" check -o github \
          ${NAMESPACE:+"--namespace=$NAMESPACE"} ${SNAPSHOT:+"--filename=$SNAPSHOT"} \
          ${CONTEXT:+"--context=$CONTEXT"} ${POLICY:+"--policy=$POLICY"} \
          -- "${manifests[@]}" || status=$?
        echo "status=$status" >> "$GITHUB_OUTPUT"
        if [ "$status" != 5 ] || [ "$FAIL_ON_UNKNOWN" = true ]; then exit "$status"; fi
