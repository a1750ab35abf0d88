#include "replay/names.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"

enum {
    COMMAND_READ_MAX = 4096,
    EXTENSION_MAX = 4,
};

#define IS_AMONG(word, ...) matches_any(word, WORDS(__VA_ARGS__), 0)

static bool has_extension(const char *word)
{
    const char *dot = strrchr(basename(word), '.');
    if (!dot || dot == basename(word) || !isalpha((unsigned char)dot[1]) || strpbrk(word, "=:<"))
        return false;
    return strlen(dot + 1) <= EXTENSION_MAX;
}

/* The script, module or class that an interpreter runs; NULL if the code is on the command line. */
static const char *find_script(char *rest, bool is_java)
{
    for (const char *word; (word = strsep(&rest, " "));) {
        if (!is_java && IS_AMONG(word, "-c", "-[a-z]c", "-e", "-p", "-", "--eval"))
            return NULL;
        if (IS_AMONG(word, "-cp", "-classpath", "--class-path", "-[WXr]", "--require",
                     "--add-opens"))
            strsep(&rest, " ");
        else if (*word && *word != '-')
            return is_java && !has_extension(word) && strrchr(word, '.') ? strrchr(word, '.') + 1
                                                                         : basename(word);
    }
    return NULL;
}

/* The first file that is no option's value. Settings say less than the program's name does. */
static const char *find_subject(char *rest)
{
    for (const char *word; (word = strsep(&rest, " "));) {
        if (IS_AMONG(word, "-o", "-M[FTQ]", "-MD", "-MMD", "-include", "-plugin",
                     "-dynamic-linker"))
            strsep(&rest, " ");
        else if (*word != '-' && has_extension(word) &&
                 !IS_AMONG(word, "*.conf", "*.cnf", "*.yaml", "*.yml", "*.toml", "*.ini", "*.sock"))
            return basename(word);
    }
    return NULL;
}

/* Also gives the name of the file that was run, which a thread's own name starts as. */
static struct process_name name_command(const struct buffer *command, char binary[COMM_SIZE])
{
    struct process_name name = {0};
    char line[COMMAND_READ_MAX], *rest = line;
    snprintf(line, sizeof line, "%.*s", (int)MIN(command->size, sizeof line),
             command->size ? (const char *)command->data : "");
    char *program = basename(strsep(&rest, " "));
    size_t length = strlen(program);
    /* A server that writes its state over its command line starts that with "NAME:". */
    bool is_title = length && program[length - 1] == ':';
    program[length - is_title] = '\0';
    snprintf(binary, COMM_SIZE, "%s", program);
    bool is_java = strcmp(program, "java") == 0;
    bool is_interpreter = is_java || IS_AMONG(program, "python*", "node", "nodejs", "ruby*",
                                              "perl*", "php", "sh", "bash", "dash", "zsh");
    const char *script = is_interpreter && !is_title ? find_script(rest, is_java) : NULL;
    const char *subject = is_interpreter || is_title ? NULL : find_subject(rest);
    snprintf(name.program, sizeof name.program, "%s", script ?: program);
    snprintf(name.text, sizeof name.text, "%s%s%.40s", name.program, subject ? " " : "",
             subject ?: "");
    return name;
}

struct process_name process_name_of(const struct replay_process *process)
{
    char binary[COMM_SIZE];
    return process ? name_command(&process->command, binary) : (struct process_name){0};
}

struct process_name thread_name_of(const struct replay_thread *thread)
{
    const char *comm = thread->task.comm;
    char binary[COMM_SIZE] = "";
    struct process_name name = {0};
    if (thread->process)
        name = name_command(&thread->process->command, binary);
    /* Node calls its first thread so. */
    if (*name.program && (!*comm || !strcmp(comm, binary) || !strcmp(comm, "MainThread") ||
                          !strncmp(comm, name.program, COMM_SIZE - 1)))
        return name;
    name.is_own = *name.program;
    snprintf(name.program, sizeof name.program, "%s", comm);
    snprintf(name.text, sizeof name.text, "%s", comm);
    return name;
}
