#!/usr/bin/env bash
# Runs the answer/ checks on llama-server, sound and set up wrongly, against weir serve.
#
#     perf/answers.sh WEIR MODEL_FOLDER F16_GGUF [REPEATS [CHECKS]]
#
# llama-server and llama-quantize must be on the PATH. Each server gets one thread.
set -euo pipefail
weir=$1 model=$2 gguf=$3 repeats=${4:-1} checks=${5:-answer/template,answer/alone}
work=$(mktemp -d)
"$weir" serve "$model" --port 0 --quiet --threads 1 2>"$work/log" &
trap 'kill $!; rm -r "$work"' EXIT
until reference=$(grep -om1 'http://[0-9.:]*' "$work/log"); do
    kill -0 $! && sleep 0.2
done

judge() { # NAME RUNS COMMAND
    for ((run = 0; run < $2; run++)); do
        "$weir" check --launch "$3" --reference "$reference" --only "$checks" --json - 2>/dev/null |
            jq -r --arg name "$1" '([.checks[].duration_s] | add) as $s | .checks[] |
                "\($name)\t\($s | round) s\t\(.verdict)\t\(.id)\t\(.summary)"' || true
    done
}

llama="llama-server --host 127.0.0.1 --port {port} --threads 1 --ctx-size 16384 --parallel 4 --model"
for kind in Q8_0 Q4_0; do
    llama-quantize "$gguf" "$work/$kind.gguf" "$kind" >/dev/null 2>&1
done
judge 'generic template' 1 "$llama '$gguf' --no-jinja --chat-template chatml"
judge '4-bit KV cache' 1 "$llama '$gguf' --flash-attn on --cache-type-k q4_0 --cache-type-v q4_0"
judge 'RoPE base 10,000' 1 "$llama '$gguf' --rope-freq-base 10000"
judge Q4_0 1 "$llama '$work/Q4_0.gguf'"
judge Q8_0 1 "$llama '$work/Q8_0.gguf'"
judge 'weir serve' "$repeats" "'$weir' serve '$model' --port {port} --threads 1"
judge '16 bits' "$repeats" "$llama '$gguf'"
