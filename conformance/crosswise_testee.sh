#!/bin/sh
# osc's testee in a guest with two devices. Neighbouring ranks list them in opposite orders, so that
# all their traffic crosses the link between the two.
export OSC_VERBS_DEVICES=rxe$((OSCRUN_RANK % 2)),rxe$((1 - OSCRUN_RANK % 2))
exec conformance/testee/osc_testee "$@"
