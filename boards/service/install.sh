#!/bin/sh
# Runs on a board, in a temporary folder that 'hone install' has filled. Usage: install.sh install|remove
set -eu
PATH=$PATH:/usr/sbin:/sbin
EXIT_BAD_CONFIG=2
here=$(dirname "$0")
program=/usr/local/bin/hone-agent
unit=/etc/systemd/system/hone-agent.service
config=/etc/hone/agent.conf
# All that hone and its agent write in their two folders.
own_files="$config /etc/hone/board.credential /etc/hone/revocations /var/lib/hone/revocations
    /var/lib/hone/governors.txt /var/lib/hone/upgrade.txt /var/lib/hone/upgrade.new /var/lib/hone/upgrade.bin"

fail() {
    echo "hone: $(uname -n): $1" >&2
    exit 1
}

# The shell's own ELF header tells a 32-bit system on a 64-bit kernel from a 64-bit one, which uname does not.
system_arch() {
    case $(od -An -tx1 -j18 -N1 /bin/sh | tr -d ' '):$(uname -m) in
    3e:*) echo x86_64 ;;
    b7:*) echo aarch64 ;;
    28:armv[56]*) fail "this board has an ARMv6 core, and hone needs ARMv7 with NEON or later" ;;
    28:*) echo armv7 ;;
    *) fail "hone has no agent for this system ($(uname -m), $(getconf LONG_BIT)-bit)" ;;
    esac
}

# The keys that hone sets, and then whatever else the owner has put there.
merged_config() {
    cat "$here/agent.conf"
    [ ! -f $config ] ||
        grep -Eiv '^[[:space:]]*(version|credential|state|may_reboot|pool|tracker|listen)[[:space:]]*=' $config || true
}

# systemd calls the agent active from the moment that it starts it, and starts it again a second after it fails.
await_steady() {
    for _ in $(seq 20); do
        sleep 0.2
        systemctl --quiet is-active hone-agent.service && continue
        recent_log >&2
        fail "the agent does not stay up"
    done
    recent_log | grep -q 'joined the tracker' || recent_log | grep 'cannot join' | tail -n 1 >&2
}

recent_log() {
    journalctl --no-pager --quiet --output=cat --since="@$started" --unit=hone-agent.service 2>/dev/null | tail -n 8
}

is_own_program() {
    grep -qs 'usage: hone-agent --config' $program
}

is_own_unit() {
    grep -qs '^Description=hone agent: ' $unit
}

was_installed() {
    is_own_unit || grep -qsx 'state = /var/lib/hone' $config
}

exists() {
    [ -e "$1" ] || [ -L "$1" ]
}

in_the_way() {
    fail "$1 is there already, and 'hone install' did not write it; move it away, and run this again"
}

# The folders change owner, so at first they may hold nothing but a config for the agent, and its keys.
check_room() {
    ! exists $program || is_own_program || in_the_way $program
    ! exists $unit || is_own_unit || in_the_way $unit
    if was_installed; then return; fi
    for file in /etc/hone/* /etc/hone/.[!.]* /var/lib/hone/* /var/lib/hone/.[!.]*; do
        exists "$file" || continue
        case $file in
        */board.credential) grep -qs '^hone credential' "$file" || in_the_way "$file" ;;
        */revocations) grep -qs '^hone revocations' "$file" || in_the_way "$file" ;;
        "$config") is_agent_config || in_the_way "$file" ;;
        *) in_the_way "$file" ;;
        esac
    done
}

# The agent is the judge, unless this folder may hold no programs.
is_agent_config() {
    chmod +x "$here/hone-agent.$arch"
    status=0
    "$here/hone-agent.$arch" --needs "$here/merged.conf" >/dev/null || status=$?
    [ $status != "$EXIT_BAD_CONFIG" ]
}

install_agent() {
    arch=$(system_arch)
    merged_config >"$here/merged.conf"
    check_room
    id hone >/dev/null 2>&1 ||
        useradd --system --user-group --home-dir /var/lib/hone --no-create-home --shell /usr/sbin/nologin hone
    install -d -m 750 -g hone /etc/hone
    install -m 640 -g hone "$here/merged.conf" $config
    install -m 640 -g hone "$here/board.credential" /etc/hone
    [ ! -f "$here/revocations" ] || install -m 640 -g hone "$here/revocations" /etc/hone
    install -D -m 755 "$here/hone-agent.$arch" "$program"
    install -D -m 644 "$here/hone-agent.service" "$unit"
    rm -f /var/lib/hone/upgrade.bin /var/lib/hone/upgrade.new
    systemctl daemon-reload
    systemctl --quiet enable hone-agent.service
    started=$(date +%s)
    systemctl restart hone-agent.service
    await_steady
    echo "$(uname -n) runs $("$program" --version)"
}

remove_agent() {
    ! exists $unit || is_own_unit || fail "'hone install' did not write $unit, so nothing was removed"
    if ! was_installed; then
        echo "$(uname -n) has no agent from 'hone install'"
        return
    fi
    [ ! -f $unit ] || systemctl --quiet disable --now hone-agent.service
    # An account of that name with another home is not ours.
    if getent passwd hone | grep -q ':/var/lib/hone:'; then userdel hone; fi
    # A link is that of 'make install'.
    if [ ! -L $program ] && is_own_program; then rm $program; fi
    # shellcheck disable=SC2086 # a list of words
    rm -f $unit $own_files /var/lib/hone/.hone-unfinished-*
    for folder in /etc/hone /var/lib/hone; do
        [ ! -d $folder ] || rmdir $folder 2>/dev/null || echo "$folder stays, since it has files that are not hone's"
    done
    systemctl daemon-reload
    echo "$(uname -n) no longer has hone's agent"
}

trap 'rm -rf "$here"' EXIT
command -v systemctl >/dev/null || fail "this system has no systemd; 'hone enroll' makes the files to start the agent another way"
if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null || fail "sudo is missing; install it, or connect as root"
    if [ -t 0 ]; then
        sudo sh "$0" "$1"
    else
        sudo -n true || fail "sudo needs a password or turns this user down; run hone in a terminal, as a user who may use it"
        sudo -n sh "$0" "$1"
    fi
elif [ "$1" = remove ]; then
    remove_agent
else
    install_agent
fi
