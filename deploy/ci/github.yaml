# Copy this to .github/workflows/ in the repository that holds your manifests.
name: Will the pods get nodes?
on: pull_request
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          # Your copy of whypending, as OWNER/NAME.
          repository: ${{ vars.WHYPENDING_REPOSITORY }}
          path: whypending
      - name: Render the chart, and write a read-only kubeconfig
        env:
          READER: ${{ secrets.READ_ONLY_KUBECONFIG }}
        run: |
          helm template shop ./chart -f prod.yaml > "$RUNNER_TEMP/shop.yaml"
          printf '%s' "$READER" > "$RUNNER_TEMP/kubeconfig"
      - uses: ./whypending
        env:
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
        with:
          manifests: ${{ runner.temp }}/shop.yaml
          namespace: shop
