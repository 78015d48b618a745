#!/usr/bin/env bash
# Records what a GPU of compute capability 9.0 answers, into the checkout. It needs nvcc and g++, but not cargo.
#   record.sh [NAME]...   NAME is a program's folder, or a file of instructions without its .txt; by default, all.
# ACTION=record-all writes every case of the instructions, for finding a difference that only a digest shows.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
nvcc=$(command -v "${NVCC:-nvcc}")
toolkit=$(dirname "$(dirname "$(realpath "$nvcc")")")
built=$root/target/recording
export nvcc toolkit

build() {
    mkdir -p "$built/$1"
    (cd "$built/$1" && src=$root/tests/programs/$1 bash -euo pipefail -c \
        "source $root/crates/testkit/src/prelude.sh; source \$src/build.sh")
}

record_instructions() {
    timeout 60 "$built/instruction_runner/instruction_runner" "${ACTION:-record}" "tests/conformance/instructions/$1.txt" \
        > "tests/conformance/recorded/$1.txt"
}

record_program() {
    local program=$built/$1/$1 expected=tests/programs/$1/expected.txt
    build "$1"
    if [[ ! -e ${program}_optimised ]]; then
        timeout 60 "$program" > "$expected"
        return
    fi
    timeout 60 "${program}_optimised" > "$expected"
    [[ -e tests/programs/$1/hangs_with_G.txt ]] || timeout 60 "$program" | diff "$expected" -
}

names=("$@")
if ((!$#)); then
    for path in tests/conformance/instructions/*.txt; do names+=("$(basename "$path" .txt)"); done
    for path in tests/programs/*/expected.txt; do names+=("$(basename "$(dirname "$path")")"); done
fi

build instruction_runner
declare -A jobs
for name in "${names[@]}"; do
    if [[ -d tests/programs/$name ]]; then record_program "$name" & else record_instructions "$name" & fi
    jobs[$name]=$!
done
status=0
for name in "${names[@]}"; do
    wait "${jobs[$name]}" || { echo "$name failed, or its two builds differ" >&2 && status=1; }
done
exit "$status"
