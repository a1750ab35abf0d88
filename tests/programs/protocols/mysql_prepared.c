/* mysql_prepared PORT COUNT: runs two prepared statements through MariaDB's client library. */
#include <stdlib.h>
#include <string.h>

/* The library is installed with the server, but its headers are not. */
void *mysql_init(void *connection);
void *mysql_real_connect(void *connection, const char *host, const char *user, const char *password,
                         const char *database, unsigned port, const char *socket,
                         unsigned long flags);
void mysql_close(void *connection);
void *mysql_stmt_init(void *connection);
int mysql_stmt_prepare(void *statement, const char *text, unsigned long size);
int mysql_stmt_execute(void *statement);
int mysql_stmt_store_result(void *statement);

int main(int argc, char **argv)
{
    void *connection = mysql_init(NULL);
    if (argc != 3 || !mysql_real_connect(connection, "127.0.0.1", "root", "", "shop",
                                         (unsigned)atoi(argv[1]), NULL, 0))
        return 1;
    const char *texts[] = {"SELECT seq FROM seq_1_to_9", "DO 1"};
    void *statements[2];
    for (int i = 0; i < 2; i++) {
        statements[i] = mysql_stmt_init(connection);
        if (mysql_stmt_prepare(statements[i], texts[i], strlen(texts[i])))
            return 2;
    }
    for (int i = 0; i < 2 * atoi(argv[2]); i++)
        if (mysql_stmt_execute(statements[i % 2]) ||
            (i % 2 == 0 && mysql_stmt_store_result(statements[0])))
            return 3;
    mysql_close(connection);
    return 0;
}
