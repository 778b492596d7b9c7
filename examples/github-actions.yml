# Gates a pull request on conformance and on speed. Copy it to .github/workflows/, and set SERVER to
# your own. The base and the change run on one machine, because runners differ from each other by
# more than most regressions. Weir starts each server, and ends it whatever happens.
name: LLM server gate
on: pull_request
permissions:
  contents: read

env:
  # Run in each side's checkout. Both sides are up at once while their speed is compared.
  SERVER: weir serve --quiet --port {port}
  CHECK_OPTIONS: --explore 1m
  LOAD_OPTIONS: --concurrency 16 --time-limit 10m

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with: {path: new}
      - uses: actions/checkout@v4
        with: {path: base, ref: "${{ github.event.pull_request.base.sha }}"}
      - uses: actions/checkout@v4
        with: {path: weir, repository: "${{ vars.WEIR_REPOSITORY }}"}

      - name: Build Weir
        run: |
          weir/scripts/setup
          cmake -S weir -B weir/build -DWEIR_CUDA=OFF
          cmake --build weir/build -j "$(nproc)"
          echo "$PWD/weir/build" >> "$GITHUB_PATH"

      # A check that fails (exit code 1) is left to the next step, which tolerates those that the
      # base fails too, and those that the change lists in weir-known.txt.
      - name: Check both sides
        run: |
          mkdir -p results
          touch new/weir-known.txt
          read -ra options <<< "$CHECK_OPTIONS"
          status=0
          for side in base new; do
            weir check --launch "cd $side && $SERVER" --known new/weir-known.txt "${options[@]}" \
              --json "results/check-$side.json" --html "results/check-$side.html" \
              || test $? = 1 || status=1
          done
          exit "$status"

      - name: Compare the checks
        if: ${{ !cancelled() }}
        run: |
          weir compare results/check-base.json results/check-new.json \
            --junit results/checks.xml --markdown "$GITHUB_STEP_SUMMARY"

      - name: Compare the speed
        if: ${{ !cancelled() }}
        run: |
          read -ra options <<< "$LOAD_OPTIONS"
          weir compare --live --launch "cd base && $SERVER" --launch "cd new && $SERVER" \
            "${options[@]}" --json results/speed.json --html results/speed.html \
            --markdown "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: weir-reports, path: results}
