#!/bin/sh
# Prints the manual page, from the program's own help. Usage: manual_page.sh STOCKADE
set -eu
stockade=$1

verbatim() {
  echo .nf
  sed 's/\\/\\e/g; s/-/\\-/g; s/^/\\\&/'
  echo .fi
}

cat <<PAGE
.TH STOCKADE 1 "" "$("$stockade" --version)"
.SH NAME
stockade \\- run an untrusted command or agent in a sandbox
.SH SYNOPSIS
.B stockade
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
A task gets its own namespaces, a system call allow-list, budgets, and a private copy of the working
directory. It reaches only what is granted, and leaves a signed record.
A task is named by its id, a unique prefix of that, its name, or
.BR last .
.SH EXIT STATUS
.B run
exits as its command did; or with 124 for a time-out, 137 for another limit, 143 if it was cancelled, and
125 if it was refused. Other commands exit with 0 for yes, 1 for no, and 125 for misuse.
.SH COMMANDS
PAGE
for command in $("$stockade" --help | sed -n 's/^  \([a-z-]*\) .*/\1/p'); do
  echo ".SS $command"
  "$stockade" "$command" --help | verbatim
done
cat <<'PAGE'
.SH ENVIRONMENT
.B STOCKADE_HOME
holds both the state and config.toml, in place of the XDG directories.
.SH SEE ALSO
The manual, in
.IR /usr/share/doc/stockade .
PAGE
