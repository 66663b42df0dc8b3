#!/usr/bin/env bash
# Runs every row and seed of one of the papers' tables below ROOT, and then reports them.
#
#   launch/reproduce.sh TABLE ROOT [FLAG...]
#   launch/reproduce.sh activematch_table1 runs
#
# Run it again to resume. The flags go to `al_jax sweep`: settings, --data or --jobs.
# SEEDS and PYTHON replace the defaults. Machines that share ROOT can each take some SEEDS.
set -uo pipefail
usage() {
  cat >&2 <<'TEXT'
Usage: launch/reproduce.sh TABLE ROOT [FLAG...]

  diversity_cifar10, diversity_caltech101                      Buchert et al., Table I and Figs. 2-3
  activematch_table1, activematch_table2, activematch_table3   Yuan et al.
  diversity_digits, diversity_fashion                          Their claims, on a CPU
  activematch_digits, activematch_fashion
TEXT
  exit 2
}
(($# >= 2)) || usage
table=$1
folder=$table
root=${2%/}
shift 2

diversity=(proposed random_start consistency entropy coreset)
controls=(random supervised mixmatch_{entropy,coreset,badge})
activematch=(activematch fixmatch mixmatch no_{active_learning,supervised_contrast} supervised)
fashion=(--config.data.pool_size=10000 --config.mixmatch.ramp_steps=2000)
[[ " $*" == *" --data="* ]] || fashion+=(--data=tfds:fashion_mnist)
seeds="0 1 2"
flags=()
case $table in
diversity_cifar10)
  configs=("${diversity[@]/#/$table:}" "$table:badge")
  seeds="0 1 2 3 4"
  ;;
diversity_caltech101) configs=("${diversity[@]/#/$table:}") ;;
activematch_table1)
  folder=activematch_cifar10
  configs=("$folder":{50,100,200}","{activematch,fixmatch,mixmatch} "$folder:all")
  ;;
activematch_table2)
  folder=activematch_cifar100
  configs=("$folder":{500,1000,2000}","{activematch,fixmatch,mixmatch} "$folder:all")
  ;;
activematch_table3)
  folder=activematch_cifar10 # It shares ActiveMatch's own runs with Table 1.
  configs=("$folder":{100,200}","{activematch,no_active_learning,no_supervised_contrast})
  ;;
diversity_digits)
  configs=("${diversity[@]/#/digits:}" digits:badge "${controls[@]/#/digits:}")
  seeds="0 1 2 3 4 5 6 7 8 9"
  ;;
diversity_fashion)
  configs=("${diversity[@]/#/small_images:}" small_images:badge "${controls[@]/#/small_images:}")
  flags=("${fashion[@]}" "--config.budgets=100,50,50" --config.steps=1200 --config.finetune_steps=500)
  ;;
activematch_digits)
  configs=("${activematch[@]/#/activematch_digits:}")
  seeds="0 1 2 3 4 5 6 7 8 9"
  ;;
activematch_fashion)
  configs=("${activematch[@]/#/activematch_small_images:}")
  flags=("${fashion[@]}")
  ;;
*) usage ;;
esac
flags+=("$@")
root=$root/$folder

al_jax=("${PYTHON:-python}" -m al_jax)
recipe=(--config="${configs[0]}")
for flag in ${flags[@]+"${flags[@]}"}; do
  case $flag in --config.* | --data=*) recipe+=("$flag") ;; esac
done
"${al_jax[@]}" prepare "${recipe[@]}" || exit

read -ra seeds <<<"${SEEDS:-$seeds}"
vary=()
for config in "${configs[@]}"; do
  vary+=("--vary=config=($config)")
done
"${al_jax[@]}" sweep --workdir="$root" "${vary[@]}" "${seeds[@]/#/--vary=seed=}" \
  ${flags[@]+"${flags[@]}"} &
sweep=$!
trap 'kill -TERM "$sweep" 2>/dev/null; wait; exit 143' TERM INT
wait "$sweep"
status=$?
((status == 130 || status == 143)) && exit "$status"

# The runs that did not fail are still reported.
report=${root}_report
[[ $root == *://* ]] && report=${folder}_report # A report is written to this machine.
"${al_jax[@]}" report --out="$report" "$root" && exit "$status"
