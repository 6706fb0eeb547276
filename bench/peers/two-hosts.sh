#!/bin/sh
# Run in network and mount namespaces of its own, which become the host 192.0.2.1. It makes a second, 192.0.2.2, and then:
#   two-hosts.sh tutti NODE TUTTI FLAGS...   runs `tutti run` on both
#   two-hosts.sh each COMMAND...             runs one rank on each, with Tutti's and torch.distributed's variables
#   two-hosts.sh mpi COMMAND...              runs mpirun on the first, which reaches the second through this script
#   two-hosts.sh ssh BIN COMMAND...          runs a command on the first, whose `ssh` reaches OpenSSH's sshd from BIN on the second
# RATE limits each direction, and DELAY_US delays it by the program in DELAY. With PINNED, each host has one core.
set -eu
here() { ${PINNED:+taskset -c 0} "$@"; }
there() { nsenter --target "$SECOND_HOST" --net --uts --ipc --mount --wd="$PWD" ${PINNED:+taskset -c 1} "$@"; }
mode=$1
shift
if [ "$mode" = 192.0.2.2 ]; then
  there sh -c "$*"
  exit
fi

unshare --net --uts --ipc --mount sleep 3600 >/dev/null &
export SECOND_HOST=$!
relay=
trap 'kill $SECOND_HOST $relay' EXIT
while [ "$(cat "/proc/$SECOND_HOST/comm")" != sleep ]; do sleep 0.01; done
if [ -n "${DELAY_US:-}" ]; then
  chrt --fifo 1 "$DELAY" eth0 far "$DELAY_US" >/dev/null &
  relay=$!
  until ip link show far >/dev/null 2>&1; do kill -0 $relay && sleep 0.01 || exit 1; done
  ip link set far netns "$SECOND_HOST" name eth0
else
  ip link add eth0 type veth peer name eth0 netns "$SECOND_HOST"
fi
# UCX looks for cards in /sys, which shows those of the namespace that mounted it.
up="mount -t sysfs sys /sys && ip link set lo up && ip link set eth0 mtu 9000 txqueuelen 10000 up"
up=$up${RATE:+" && tc qdisc add dev eth0 root tbf rate $RATE burst 256k latency 50ms"}
sh -c "ip address add 192.0.2.1/24 dev eth0 && $up"
there sh -c "hostname second && ip address add 192.0.2.2/24 dev eth0 && $up"
# The kernel may take a second to call a new link running, and UCX ignores it until then.
sleep 1.1

case $mode in
mpi) PRTE_MCA_plm_ssh_agent=$0 here "$@" ;;
ssh)
  bin=$1 keys=$(mktemp -d)
  shift
  trap 'kill $SECOND_HOST $(cat "$keys/pid"); rm -rf "$keys"' EXIT
  for name in host user; do "$bin/ssh-keygen" -q -t ed25519 -N '' -f "$keys/$name"; done
  echo "* $(cat "$keys/host.pub")" >"$keys/known"
  printf '#!/bin/sh\nexec %s/ssh -F none -p 2222 -l user -i %s/user -o UserKnownHostsFile=%s/known "$@"\n' "$bin" "$keys" "$keys" >"$keys/ssh"
  chmod +x "$keys/ssh"
  # Root's own server would need an account and a folder of the system's, so it runs as a user who exists only there.
  echo "user:x:1000:1000::$keys:/bin/sh" >"$keys/passwd"
  there mount --bind "$keys/passwd" /etc/passwd
  there unshare --user --map-user=1000 --map-group=1000 "$bin/sshd" -f /dev/null -p 2222 -h "$keys/host" -o StrictModes=no \
    -o "AuthorizedKeysFile=$keys/user.pub" -o "PidFile=$keys/pid" -o "SetEnv=TMPDIR=$keys"
  until [ -s "$keys/pid" ]; do sleep 0.01; done
  PATH=$keys:$PATH here "$@"
  ;;
each)
  export TUTTI_WORLD_SIZE=2 TUTTI_RENDEZVOUS=192.0.2.1 WORLD_SIZE=2 MASTER_ADDR=192.0.2.1 MASTER_PORT=29400
  there env TUTTI_RANK=1 RANK=1 "$@" &
  here env TUTTI_RANK=0 RANK=0 "$@"
  wait $!
  ;;
tutti)
  node=$1 tutti=$2
  shift 2
  there "$node" "$tutti" run --nnodes 2 --node-rank 1 --rendezvous 192.0.2.1 "$@" &
  here "$node" "$tutti" run --nnodes 2 --node-rank 0 --rendezvous 192.0.2.1 "$@"
  wait $!
  ;;
esac
