#!/bin/sh
# Writes man pages into the folder $2, from the --help of the programs in the folder $1, so that the two cannot differ.
set -eu
release=$("$1/hone" --version | cut -d ' ' -f 2)
commands=$("$1/hone" --help | awk '/^  hone / { print $2 }')

# page NAME SUMMARY SEE_ALSO, from help on standard input.
page() {
    printf '.TH %s 1 "" "hone %s" "hone manual"\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n' "$(echo "$1" | tr '[:lower:]' '[:upper:]')" "$release" "$1" "$2"
    sed 's/\\/\\e/g; s/-/\\-/g' | awk -F '   *' '
        function section(name) { if (name != current) print ".SH " name; current = name }
        /^usage: |^       / { section("SYNOPSIS"); print "\\&" substr($0, 8) "\n.br"; next }
        /^example: / { section("EXAMPLE"); print "\\&" substr($0, 10); next }
        /^  / { section($2 ~ /^hone / ? "COMMANDS" : "OPTIONS"); print ".TP\n\\fB" $2 "\\fR\n\\&" $3; next }
        NF { section(current ~ /^(|SYNOPSIS|DESCRIPTION)$/ ? "DESCRIPTION" : "NOTES"); print "\\&" $0 }'
    printf '.SH SEE ALSO\n%s\n.PP\nThe manual is in share/doc/hone, under the prefix where hone is installed.\n' "$3"
}

others=$(for command in $commands agent; do printf 'hone\\-%s(1), ' "$command"; done)
"$1/hone" --help | page hone "find the fastest code for a network or kernel" "${others%, }" >"$2/hone.1"
"$1/hone-agent" --help | page hone-agent "check and time signed kernels on a board" "hone(1)" >"$2/hone-agent.1"
for command in $commands; do
    summary=$("$1/hone" "$command" --help | sed -n '3s/\.$//p')
    "$1/hone" "$command" --help | page "hone-$command" "$summary" "hone(1)" >"$2/hone-$command.1"
done
