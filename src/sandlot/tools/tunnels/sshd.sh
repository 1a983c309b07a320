# Serves one SSH connection on stdin and stdout. Runs as root, with the account's name and the working folder.
# The API has checked the caller's key and nothing listens, so sshd asks for no credential.
set -eu
unset HOME USER LOGNAME SHELL TERM PWD OLDPWD SHLVL
variables=$(export SANDLOT_WORKDIR="$2"; export -p)
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
sshd=$(command -v sshd) || exit 127
for sftp in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh; do
    [ ! -x $sftp/sftp-server ] || break
done

folder=$(mktemp -d /dev/shm/.sandlot-ssh.XXXXXX)
trap 'rm -rf "$folder"' EXIT
[ -d /run/sshd ] || mkdir -p /run/sshd
if [ ! -e /etc/pam.d/sandlot-ssh ]; then
    printf '%s required pam_permit.so\n' auth account session > "$folder/pam"
    cp "$folder/pam" "/etc/pam.d/sandlot-ssh.$$" && mv "/etc/pam.d/sandlot-ssh.$$" /etc/pam.d/sandlot-ssh
fi
ssh-keygen -q -t ed25519 -N '' -f "$folder/key" < /dev/null

# sshd clears the environment. Commands start at home, since rsync, Mutagen and editors rely on that.
# Programs that copy files get pipes of 1 MiB (1031 is F_SETPIPE_SZ), and so take fewer turns with sshd.
(umask 077; printf '%s\n' "$variables" '
folder=$SANDLOT_WORKDIR command=${SSH_ORIGINAL_COMMAND-}
unset SANDLOT_WORKDIR SSH_ORIGINAL_COMMAND
case $command in rsync\ * | scp\ * | */sftp-server*)
    perl -e "fcntl STDIN, 1031, 1 << 20; fcntl STDOUT, 1031, 1 << 20" 2> /dev/null
esac
[ -z "$command" ] || exec "$SHELL" -c "$command"
[ ! -t 0 ] || cd "$folder"
exec "$SHELL" -l' > "$folder/session")
chown -- "$1" "$folder/session"
chmod 711 "$folder"

# Before 9.8, sshd takes the name of its PAM service from its own.
if grep -q pamservicename "$sshd"; then
    service='PAMServiceName sandlot-ssh'
else
    service=
    ln -s "$sshd" "$folder/sandlot-ssh"
    sshd=$folder/sandlot-ssh
fi

# The checks for a live client end the copy of a session that a fork or a pause leaves behind.
printf '%s\n' "$service" "HostKey $folder/key" "ForceCommand exec /bin/sh $folder/session" \
    "Subsystem sftp $sftp/sftp-server" 'UsePAM yes' 'PermitEmptyPasswords yes' 'PermitRootLogin yes' \
    'PubkeyAuthentication no' 'KbdInteractiveAuthentication no' 'KexAlgorithms -sntrup*' \
    'ClientAliveInterval 10' 'ClientAliveCountMax 6' 'MaxSessions 100' 'StreamLocalBindUnlink yes' \
    'AcceptEnv COLORTERM GIT_PROTOCOL' 'PrintMotd no' 'PrintLastLog no' 'LogLevel ERROR' > "$folder/config"
# Without this, glibc maps and unmaps sshd's buffers all through a transfer.
export GLIBC_TUNABLES=glibc.malloc.mmap_threshold=16777216:glibc.malloc.trim_threshold=33554432
"$sshd" -i -e -f "$folder/config" -o "AllowUsers $1"
