/*
 * relay.h
 *		Carry a command's answer through an engine that returns one value for each connection.
 */
#ifndef DT_ENGINE_RELAY_H
#define DT_ENGINE_RELAY_H

typedef struct DtRelayAnswer
{
	int sqlerrcode;		/* 0 unless the command failed */
	char *text;			/* some of its values, whole and joined; or the error's message */
	char *next_command; /* which gets the next of them; NULL after the last */
} DtRelayAnswer;

/* What to send for a command such as a DtShardCall has. */
extern char *dt_relay_first_command(const char *sql);

/* Its result points into the argument. */
extern DtRelayAnswer dt_relay_parse(char *answer);

#endif
