#!/usr/bin/env bash
# Runs a command apart from the SSH session, shows its output, and exits with its status.
#
#   launch/detached.sh JOB COMMAND...
#
# A second call for the same JOB starts nothing and follows the first, since gcloud repeats a
# command whose connection has dropped. One job runs at a time. Logs are in al_jax_jobs/JOB/.
set -euo pipefail
job=al_jax_jobs/${1:?Usage: launch/detached.sh JOB COMMAND...}
shift
mkdir -p al_jax_jobs

if [[ ! -e $job/pid ]]; then
  # The job inherits the lock, and holds it until it ends.
  exec 9>al_jax_jobs/lock
  if ! flock --nonblock 9; then
    echo "Another job is running here. Its log is below $PWD/al_jax_jobs." >&2
    exit 1
  fi
  mkdir -p "$job"
  : >"$job/log"
  # shellcheck disable=SC2016  # The detached shell expands these.
  setsid nohup bash -c '"$@"; echo $? >"$0/status"' "$job" "$@" </dev/null >>"$job/log" 2>&1 &
  echo $! >"$job/pid"
  exec 9>&-
fi

# The lock is free once the job has ended, however it ended.
flock al_jax_jobs/lock true &
tail --lines=+1 --follow --sleep-interval=0.2 --pid=$! "$job/log"
exit "$(cat "$job/status" 2>/dev/null || echo 1)"
