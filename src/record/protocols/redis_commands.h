/* The names of Redis's commands. Only these become names, so a key or a typo never does. */
#pragma once

#include "record/protocols/names.h"

#define REDIS_WORD_LIMIT 32

/* Each copies the word in capitals to `name`, if it is known. `name` has room for the limit. */
bool redis_name_command(char *name, struct wire_text word);
bool redis_name_subcommand(char *name, struct wire_text word);

/* Whether the command's first argument is a subcommand, as in CONFIG GET. */
bool redis_has_subcommands(const char *name);
