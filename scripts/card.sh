#!/usr/bin/env bash
# Checks, times and tunes one GPU. docs/gpu.md says what to expect.
#
#   scripts/card.sh build FOLDER    in a clone, with Go; GOOS and GOARCH name the card's machine
#   FOLDER/card.sh check DEVICE     every kernel against the CPU
#   FOLDER/card.sh time DEVICE      speeds, and each operation against the card's limits
#   FOLDER/card.sh tune DEVICE      sweeps, whose winners become the overlay rows.hcl
#
# A stage needs nothing but FOLDER. It stops after BUDGET seconds with the status 3, and goes on from there when run again.
# Results go to OUT as they come, and models, made from SHAPE, TQ_SHAPE and a fixed seed, to MODELS.
# With MODEL naming a real one, tune also runs "jacquard tune" on that, which writes verified.hcl.
# GBS and TOPS are the data sheet's bandwidth and dense int8 rate, for time to hold its figures against.
# ONLY is a pattern for the tests that check runs.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
stage=${1:-} device=${2:-}
: "${BUDGET:=570}" "${SHAPE:=llama3-8b}" "${TYPE:=q4_k_m}" "${TQ_SHAPE:=qwen3-0.6b}" "${ONLY:=.}"
: "${PROMPT:=512}" "${REPLY_TOKENS:=64}" "${DEPTH:=4096}" "${RUNS:=3}"
: "${OUT:=$PWD/results-${device/:/-}}" "${MODELS:=$PWD/models}"
# A winner is faster by so many percent in prefill or decode, and slower by no more in the other.
: "${MARGIN:=3}"
failed=0 child=

build() {
	mkdir -p "$1"
	local folder
	folder=$(cd "$1" && pwd)
	cd "$here/.."
	export CGO_ENABLED=0
	go build -ldflags=-s -o "$folder/" ./cmd/jacquard ./cmd/resolve ./tools/peerbench
	go test -c -ldflags=-s -o "$folder/conformance$(go env GOEXE)" ./tests/conformance
	cp scripts/card.sh "$folder/"
}

# step NAME LIMIT COMMAND… runs a command unless it has been run, and succeeds if that did.
# One that takes over LIMIT seconds is hung. One that the budget cuts short ends the stage, and is not counted.
step() {
	local name=$1 limit=$2 began=$SECONDS status=0 outcome=
	shift 2
	if [ ! -e "$OUT/$name.status" ]; then
		"$@" >"$OUT/$name.txt" 2>"$OUT/$name.log" </dev/null &
		child=$!
		while kill -0 "$child" 2>/dev/null; do
			if ((SECONDS - began > limit)); then
				outcome=hung
				break
			elif ((SECONDS >= BUDGET)); then
				echo "Time is up, in $name. Run the stage again to go on." >&2
				exit 3
			fi
			sleep 0.1
		done
		if [ -n "$outcome" ]; then
			stop
		else
			wait "$child" || status=$?
			child='' outcome=ok
			((status == 0)) || outcome="failed ($status)"
			grep -q '^--- SKIP' "$OUT/$name.txt" && outcome=skipped
		fi
		echo "$outcome" >"$OUT/$name.status"
		printf '%-12s %4d s  %s\n' "$outcome" $((SECONDS - began)) "$name" | tee -a "$OUT/summary.txt"
	fi
	grep -Eqx 'ok|skipped' "$OUT/$name.status" || { failed=1 && return 1; }
}

# stop does not wait, since a process that is stuck in a driver may never end.
stop() {
	[ -z "$child" ] || kill -KILL "$child" 2>/dev/null || true
	child=
}

# model SHAPE TYPE sets file, and writes it if it is missing.
model() {
	file=$MODELS/$1-$2.gguf
	mkdir -p "$MODELS"
	[ -e "$file" ] && return
	rm -f "$OUT/model-$1-$2.status"
	step "model-$1-$2" 540 "$here/peerbench" model "$1" "$2" "$file"
}

# bench NAME FLAGS… ignores the user's overlay, so that all cards are measured from the same plan.
bench() {
	local name=$1
	shift
	step "$name" 240 "$here/jacquard" bench -m "$file" --device "$device" --no-overlay -ngl -1 -p "$PROMPT" -n "$REPLY_TOKENS" -r "$RUNS" "$@"
}

check() {
	local tests test
	tests=$("$here/conformance" -test.list "$ONLY" | grep '^Test')
	for test in $tests; do
		step "check-$test" 120 "$here/conformance" -test.v -test.run "^$test\$" -device "$device" || true
	done
}

measure() {
	model "$SHAPE" "$TYPE"
	bench time-roofline --roofline || true
	PROMPT=0 bench time-streams --parallel 1,8 --json || true
	bench time-roofline-deep --roofline -d "$DEPTH" || true
	bench time-roofline-units --roofline -b "$PROMPT" --enable half_product,flash_attention || true
	figures | tee "$OUT/figures.txt"
}

# figures sums the stage up. The measured int8 limit is that of dot products, which a matrix unit can exceed.
figures() {
	local run
	for run in time-roofline time-roofline-units; do
		awk -v run="$run" -v gbs="${GBS:-0}" -v tops="${TOPS:-0}" '
			function share(of, what) { return of > 0 ? sprintf(", %.0f%% of %s", 100 * rate / of, what) : "" }
			$1 == "Limits:" { bytes = $2; integers = $5 }
			/ at depth / { test = $1 }
			$1 == "all" && test == "prefill" { rate = $4; printf "%s: prefill at %.0f G multiply-adds/s%s%s\n", run, rate,
				share(integers, "the measured int8 dot products"), share(500 * tops, "the rated int8 peak") }
			$1 == "all" && test == "decode" && run == "time-roofline" { rate = $3; printf "%s: decode at %.0f GB/s%s%s\n", run, rate,
				share(bytes, "the measured bandwidth"), share(gbs, "the rated one") }' "$OUT/$run.txt"
		grep '^warning' "$OUT/$run.log" || true
	done
	rates time-streams | awk 'NF == 2 { printf "time-streams: 8 streams at %.1f times the speed of one\n", $2 / $1 }' || true
}

rates() { grep -o '"avg_ts":[^,]*' "$OUT/$1.txt" | cut -d: -f2 | tr '\n' ' '; }

# sweep KIND NAME DEPTH CHOICE… times each choice against none, and gives the best a row if it wins.
# A choice is PARAM=VALUE, or "off". One that draws a warning has not run as it was asked to.
sweep() {
	local kind=$1 name=$2 depth=$3 base choice flags run said gain best='' most=$MARGIN
	shift 3
	base=tune-$(basename "$file" .gguf)-$depth
	bench "$base" -d "$depth" --json || return 0
	for choice in "$@"; do
		run=tune-$name-${choice/=/-} flags=()
		if [ "$choice" = off ]; then
			flags+=(--disable "$name")
		else
			[ "$kind" = feature ] && flags+=(--enable "$name")
			flags+=(--set "$name.$choice")
		fi
		said=$("$here/resolve" -m "$file" --device "$device" --no-overlay "${flags[@]}" 2>&1 >/dev/null) || true
		if [[ $said == *"$name"* ]]; then
			echo "$name $choice: cannot run here" >>"$OUT/sweeps.txt"
			continue
		fi
		bench "$run" -d "$depth" --json "${flags[@]}" || continue
		if grep -q "^warning: $name" "$OUT/$run.log"; then
			echo "$name $choice: $(grep -m1 "^warning: $name" "$OUT/$run.log")" >>"$OUT/sweeps.txt"
			continue
		fi
		# The rates are those of prefill and of decode.
		gain=$(echo "$(rates "$base") $(rates "$run")" | awk -v margin="$MARGIN" '{
			p = 100 * ($3 / $1 - 1); d = 100 * ($4 / $2 - 1); high = p > d ? p : d; low = p > d ? d : p
			printf "%.0f", (low < -margin ? low : high) }')
		echo "$name $choice: $gain%" >>"$OUT/sweeps.txt"
		if ((gain > most)); then best=$choice most=$gain; fi
	done
	[ -z "$best" ] || row "$kind" "$name" "$best" "$most% faster on random weights" >>"$OUT/rows.hcl"
}

row() {
	local value=${3#*=} enabled=true
	[ "$3" != off ] || enabled=false
	[[ $value =~ ^[0-9]+$ ]] || value=\"$value\"
	printf '%s "%s" {\n  rule "%s" {\n    devices  = ["%s"]\n    backends = ["%s"]\n' "$1" "$2" "${family}_swept" "$family" "${device%:*}"
	[ "$1" = settings ] || printf '    enabled  = %s\n' "$enabled"
	printf '    reason   = "%s"\n' "$4"
	[ "$3" = off ] || printf '    params   = { %s = %s }\n' "${3%=*}" "$value"
	printf '  }\n}\n\n'
}

tune() {
	family=$(grep -o '"family":"[^"]*"' "$OUT/plan.txt" | head -n 1 | cut -d'"' -f4)
	: >"$OUT/rows.hcl"
	: >"$OUT/sweeps.txt"
	if grep -q '"emulated":true' "$OUT/plan.txt"; then
		echo "# This is from a software driver, and says nothing of any hardware." >"$OUT/rows.hcl"
	fi
	model "$SHAPE" "$TYPE"
	sweep settings batch 0 tokens=256 tokens=512
	sweep settings gpu 0 submission_gib=64 submission_gib=256
	sweep feature half_product 0 off
	sweep feature flash_attention "$DEPTH" off
	model "$TQ_SHAPE" tq4_1s
	sweep feature tq4_mmq 0 variant=portable variant=mfma variant=wmma variant=halves
	cat "$OUT/sweeps.txt"
	rm -f "$OUT/rows.status"
	step rows 60 "$here/resolve" diff --overlay "$OUT/rows.hcl" || true
	if [ -n "${MODEL:-}" ]; then
		step tune-real 540 "$here/jacquard" tune -m "$MODEL" --device "$device" --budget 4m --to "$OUT/verified.hcl" || true
	fi
}

case $#:$stage in
2:build)
	build "$2"
	exit
	;;
2:check | 2:time | 2:tune) ;;
*) sed -n '2,/^set/s/^# \{0,1\}//p' "$0" >&2 && exit 2 ;;
esac
if [ ! -e "$here/jacquard" ]; then
	echo "error: the programs are missing; run the copy that \"$0 build FOLDER\" makes" >&2
	exit 1
fi
trap stop EXIT
mkdir -p "$OUT"
step devices 60 "$here/resolve" devices --json || true
rm -f "$OUT/plan.status"
if ! step plan 60 "$here/resolve" --device "$device" --no-overlay --json || grep -q 'there is no' "$OUT/plan.log"; then
	cat "$OUT/plan.log" >&2
	exit 1
fi
case $stage in
check) check ;;
time) measure ;;
tune) tune ;;
esac
echo "The results are in $OUT."
exit $failed
