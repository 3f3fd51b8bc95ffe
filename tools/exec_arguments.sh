#!/bin/sh
# Lets a test be a command line.
exec "$@"
