#!/bin/sh
# Run in a network namespace of its own, which becomes the host 192.0.2.1. It makes a second, 192.0.2.2, and then:
#   two-hosts.sh tutti NODE TUTTI FLAGS...   runs `tutti run` on both
#   two-hosts.sh mpi COMMAND...              runs mpirun on the first, which reaches the second through this script
set -eu
there() { nsenter --target "$SECOND_HOST" --net --uts --ipc "$@"; }
mode=$1
shift
if [ "$mode" = 192.0.2.2 ]; then
  there sh -c "$*"
  exit
fi

unshare --net --uts --ipc sleep 3600 >/dev/null &
export SECOND_HOST=$!
trap 'kill "$SECOND_HOST"' EXIT
while [ "$(cat "/proc/$SECOND_HOST/comm")" != sleep ]; do sleep 0.01; done
ip link add eth0 type veth peer name eth0 netns "$SECOND_HOST"
ip address add 192.0.2.1/24 dev eth0
ip link set eth0 up
there sh -c 'hostname second && ip address add 192.0.2.2/24 dev eth0 && ip link set eth0 up && ip link set lo up'

if [ "$mode" = mpi ]; then
  PRTE_MCA_plm_ssh_agent=$0 "$@"
else
  node=$1 tutti=$2
  shift 2
  there "$node" "$tutti" run --nnodes 2 --node-rank 1 --rendezvous 192.0.2.1 "$@" &
  "$node" "$tutti" run --nnodes 2 --node-rank 0 --rendezvous 192.0.2.1 "$@"
  wait $!
fi
