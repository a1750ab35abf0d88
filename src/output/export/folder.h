/* A folder of output. Like a struct output, it has its name only once it is published. */
#pragma once

#include "base/place.h"

struct output_folder {
    int fd;
    struct place place;
    const char *path;
    char temporary[32]; /* its name until it is published, and then empty */
};

#define OUTPUT_FOLDER_NONE ((struct output_folder){-1, PLACE_NONE})

/* Fails if anything but an empty folder has the name. The path must outlive the folder. */
struct error *output_folder_open(struct output_folder *folder, const char *path);
struct error *output_folder_publish(struct output_folder *folder);

/* Removes a folder that was not published. */
void output_folder_deinit(struct output_folder *folder);

/* A descriptor of a new folder of the calling user's; or -1, with errno set. */
int make_private_folder(int parent, const char *name);
