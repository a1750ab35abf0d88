#include "record/launch.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/buffer.h"

static struct error *cannot_run(struct launch *launch, const char *name, int code)
{
    launch->status = code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    if (code == ENOENT && !strchr(name, '/'))
        return error_failed("cannot run '%s': there is no such command in PATH", name);
    if (code == ENOENT && access(name, F_OK) == 0)
        return error_failed("cannot run '%s': the interpreter that it names does not exist", name);
    return error_system(code, "cannot run '%s'", name);
}

static int check_executable(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    return eaccess(path, X_OK) == 0 ? 0 : errno;
}

struct error *launch_find(struct launch *launch, const char *name)
{
    AUTO_BUFFER struct buffer path = {0};
    int code = ENOENT;
    if (strchr(name, '/')) {
        buffer_append_text(&path, name);
        code = check_executable(name);
    } else {
        const char *folders = getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin";
        for (const char *end; code && folders; folders = *end ? end + 1 : NULL) {
            end = strchrnul(folders, ':');
            path.size = 0;
            buffer_printf(&path, "%.*s%s/%s", (int)(end - folders), folders,
                          end == folders ? "." : "", name);
            int result = check_executable(buffer_text(&path));
            if (!result || (result == EACCES && access(buffer_text(&path), F_OK) == 0))
                code = result;
        }
    }
    if (code)
        return cannot_run(launch, name, code);
    launch->path = strdup(buffer_text(&path));
    return launch->path ? NULL : error_no_memory();
}

static bool is_replaced(const char *entry, const struct attribute *additions, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(additions[i].key);
        if (strncmp(entry, additions[i].key, length) == 0 && entry[length] == '=')
            return true;
    }
    return false;
}

/* Made before the fork, since the child of a threaded process may not allocate. */
static char **build_environment(struct buffer *texts, const struct attribute *additions,
                                size_t count)
{
    size_t inherited = 0;
    while (environ && environ[inherited])
        inherited++;
    for (size_t i = 0; i < count; i++)
        buffer_printf(texts, "%s=%s%c", additions[i].key, additions[i].value, 0);
    char **entries = texts->failed ? NULL : calloc(inherited + count + 1, sizeof *entries);
    if (!entries)
        return NULL;
    size_t used = 0;
    for (size_t i = 0; i < inherited; i++)
        if (!is_replaced(environ[i], additions, count))
            entries[used++] = environ[i];
    for (size_t offset = 0; offset < texts->size; offset += strlen(entries[used++]) + 1)
        entries[used] = (char *)texts->data + offset;
    return entries;
}

/* In the child. Returns 0 or an errno value. */
static int prepare(const struct launch *launch, const struct inheritance *inheritance)
{
    setrlimit(RLIMIT_NOFILE, &inheritance->descriptors);
    sigaction(SIGCHLD, &inheritance->on_child, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->signal_mask, NULL);
    /* Yama may admit only ancestors, and the descendants of a process that is named to it. */
    if (launch->admits_tracer)
        prctl(PR_SET_PTRACER, getppid());
    return launch->account.name ? account_assume(&launch->account) : 0;
}

static struct error *wait_until_prepared(const struct launch *launch)
{
    int code = 0;
    if (TEMP_FAILURE_RETRY(read(launch->channel, &code, sizeof code)) != sizeof code || !code)
        return NULL;
    return error_hint(error_system(code, "cannot become the user '%s'", launch->account.name),
                      "run it with sudo, or leave out --user");
}

struct error *launch_fork(struct launch *launch, char *const *command,
                          const struct attribute *environment, size_t environment_count,
                          const struct inheritance *inheritance, bool output_to_stderr)
{
    AUTO_BUFFER struct buffer texts = {0};
    AUTO_FREE char **entries = build_environment(&texts, environment, environment_count);
    if (!entries)
        return error_no_memory();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_system(errno, "cannot create a socket pair");
    AUTO_CLOSE int child_end = ends[1];
    launch->channel = ends[0];
    pid_t pid = fork();
    if (pid < 0)
        return error_system(errno, "cannot start '%s'", command[0]);
    if (pid > 0) {
        launch->pid = pid;
        close(take_fd(&child_end));
        return wait_until_prepared(launch);
    }

    close(launch->channel);
    if (output_to_stderr)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    int code = prepare(launch, inheritance);
    send(child_end, &code, sizeof code, MSG_NOSIGNAL);
    char go;
    if (!code && read(child_end, &go, 1) == 1) {
        if (launch->admits_tracer)
            prctl(PR_SET_PTRACER, 0);
        /* With a slash in the path this does not search, but still runs a bare script in sh. */
        execvpe(launch->path, command, entries);
        code = errno;
        send(child_end, &code, sizeof code, MSG_NOSIGNAL);
    }
    _exit(STATUS_NOT_FOUND);
}

struct error *launch_release(struct launch *launch)
{
    AUTO_CLOSE int channel = take_fd(&launch->channel);
    send(channel, "", 1, MSG_NOSIGNAL);
    int code;
    if (TEMP_FAILURE_RETRY(read(channel, &code, sizeof code)) != sizeof code)
        return NULL;
    waitpid(launch->pid, NULL, 0);
    launch->has_ended = true;
    return cannot_run(launch, launch->path, code);
}

bool launch_reap(struct launch *launch, bool every_child)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(every_child ? -1 : launch->pid, &status, WNOHANG)) > 0) {
        if (pid != launch->pid)
            continue;
        launch->has_ended = true;
        launch->status =
            WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL_BASE + WTERMSIG(status);
    }
    /* A program that embeds the recorder may have collected it, and its status with it. */
    if (pid < 0 && !launch->has_ended) {
        launch->has_ended = true;
        launch->status = -1;
    }
    return pid == 0;
}

void launch_deinit(struct launch *launch)
{
    if (launch->channel >= 0) {
        close(take_fd(&launch->channel));
        if (launch->pid)
            waitpid(launch->pid, NULL, 0);
        launch->pid = 0;
    }
    free(TAKE(launch->path));
}
