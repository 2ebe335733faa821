/* Checkpoints of several files: a model's folder, and shards with their index. */
#include "checkpoint/program.h"
#include "checkpoint/stream.h"
#include "checkpoint/system_io.h"
#include "checkpoint/text.h"

#include <keel/checkpoint.h>

#include <stdio.h>

/* A name from a file never leads out of the folder, nor to one file in ever more ways. */
static keel_status path_join(reader *r, const char *folder, const node *name,
                             char path[KEEL_PATH_SIZE]) {
    if (name->count == 0 || strlen(name->text) != name->count || path_climbs(name->text) ||
        strstr(name->text, "//") != NULL || strstr(name->text, "/./") != NULL) {
        return reader_refuse(r, NO_OFFSET, "'%.*s' is not the name of a file in the model's folder",
                             NAME_ARGUMENTS(name));
    }
    const char *slash = folder[0] == 0 || text_ends_with(folder, "/") ? "" : "/";
    if (snprintf(path, KEEL_PATH_SIZE, "%s%s%s", folder, slash, name->text) >= KEEL_PATH_SIZE) {
        return reader_refuse(r, NO_OFFSET, "the name '%.*s' is too long", NAME_ARGUMENTS(name));
    }
    return KEEL_OK;
}

static keel_status open_in(reader *r, const char *folder, const node *name, input_file **file) {
    char path[KEEL_PATH_SIZE];
    TRY(path_join(r, folder, name, path));
    return reader_open(r, path, false, file);
}

/* Each shard has metadata of its own. Where it differs from the first's, the shard's name goes in
 * front of the key. */
static keel_status merge_metadata(reader *r, const node *file, const node *metadata,
                                  const node *first, node *merged) {
    for (size_t i = 0; metadata != NULL && i < metadata->count; i += 2) {
        node *pair[] = {metadata->items[i], metadata->items[i + 1]};
        node **known = first != NULL ? dict_search(first, pair[0]) : NULL;
        if (known != NULL && node_compare(*known, pair[1]) == 0) {
            continue;
        }
        trail prefixed = {&(trail){.key = file}, pair[0]};
        TRY(first != NULL ? trail_name(&r->memory, &prefixed, &pair[0]) : KEEL_OK);
        TRY(node_append(&r->memory, merged, pair, 2));
    }
    return KEEL_OK;
}

/* `promised` has the shard's name and a tensor's by turns. */
static keel_status read_shard(reader *r, const char *folder, const node *promised,
                              contents *shard) {
    input_file *file = NULL;
    TRY(open_in(r, folder, promised->items[0], &file));
    TRY(file_read(r, file, false, shard));
    if (!node_has_string_keys(shard->root)) {
        return reader_refuse(r, NO_OFFSET, "a shard must hold a dict of tensors");
    }
    node *held = NULL;
    TRY(reader_sort(r, shard->root, &held));
    for (size_t i = 1; i < promised->count; i += 2) {
        if (dict_search(held, promised->items[i]) == NULL) {
            r->subject = promised->items[i];
            return reader_refuse(r, NO_OFFSET, "the index puts it in this shard, which lacks it");
        }
    }
    return KEEL_OK;
}

/* The index the other way round, sorted by shard. */
static keel_status invert_index(reader *r, const node *weight_map, node **by_file) {
    bool fine = weight_map->kind == NODE_DICT;
    TRY(node_items(&r->memory, NODE_DICT, NULL, fine ? weight_map->count : 0, by_file));
    for (size_t i = 0; fine && i < weight_map->count; i++) {
        (*by_file)->items[i ^ 1] = weight_map->items[i];
        fine = weight_map->items[i]->kind == NODE_STRING;
    }
    if (!fine) {
        return reader_refuse(r, NO_OFFSET, "the weight_map is not an object of file names");
    }
    dict_sort(*by_file);
    return KEEL_OK;
}

keel_status shards_read(reader *r, const char *path, const node *weight_map, contents *found) {
    char folder[KEEL_PATH_SIZE];
    (void)snprintf(folder, sizeof folder, "%.*s", (int)(path_name(path) - path), path);
    node *by_file = NULL;
    node *first_metadata = NULL;
    TRY(invert_index(r, weight_map, &by_file));
    *found = (contents){"safetensors"};
    TRY(node_items(&r->memory, NODE_DICT, NULL, 0, &found->root));
    TRY(node_items(&r->memory, NODE_DICT, NULL, 0, &found->metadata));
    TRY(node_items(&r->memory, NODE_DICT, NULL, 0, &found->members));
    for (uint32_t start = 0, end = 0; start < by_file->count; start = end) {
        const node *file = by_file->items[start];
        while (end < by_file->count && node_compare(by_file->items[end], file) == 0) {
            end += 2;
        }
        contents shard;
        r->path = path;
        TRY(read_shard(r, folder,
                       &(node){NODE_DICT, .count = end - start, .items = by_file->items + start},
                       &shard));
        TRY(node_append(&r->memory, found->root, shard.root->items, shard.root->count));
        TRY(shard.members == NULL ? KEEL_OK
                                  : node_append(&r->memory, found->members, shard.members->items,
                                                shard.members->count));
        TRY(merge_metadata(r, file, shard.metadata, first_metadata, found->metadata));
        TRY(start == 0 ? reader_sort(r, found->metadata, &first_metadata) : KEEL_OK);
        found->format = shard.format;
    }
    r->path = path;
    return KEEL_OK;
}

typedef struct listing {
    reader *reader;
    node *names; /* a dict whose keys are its values, so that it sorts */
    keel_status status;
} listing;

static bool list_name(void *visitor, const char *name) {
    listing *l = visitor;
    node *pair[2];
    if (name[0] != '.') {
        l->status = node_text(&l->reader->memory, NODE_STRING, name, strlen(name), &pair[0]);
    }
    if (name[0] != '.' && l->status == KEEL_OK) {
        pair[1] = pair[0];
        l->status = node_append(&l->reader->memory, l->names, pair, 2);
    }
    return l->status == KEEL_OK;
}

static keel_status list_folder(reader *r, input_file *folder, node **names) {
    TRY(node_items(&r->memory, NODE_DICT, NULL, 0, names));
    listing l = {r, *names};
    int error = r->io->list(r->io->user, folder->descriptor, list_name, &l);
    TRY(error != 0 ? io_fail(r->cx, error, "list", folder->path) : l.status);
    dict_sort(*names);
    return KEEL_OK;
}

/* One record in a file for each name: those of a program if there is one. */
static keel_status read_records(reader *r, const char *folder, const node *names,
                                const program *declared, contents *found) {
    *found = (contents){"paddle-folder"};
    TRY(node_items(&r->memory, NODE_DICT, names->items, names->count, &found->root));
    for (size_t i = 0; i < names->count; i += 2) {
        input_file *file = NULL;
        node **record = &found->root->items[i + 1];
        r->path = folder;
        if (!text_is_utf8(names->items[i]->text, names->items[i]->count)) {
            return reader_refuse(r, NO_OFFSET, "the name of '%.*s' is not UTF-8",
                                 NAME_ARGUMENTS(names->items[i]));
        }
        TRY(open_in(r, folder, names->items[i], &file));
        r->subject = names->items[i];
        TRY(stream_read_one(r, file, record));
        TRY(declared != NULL ? program_check(r, declared, i, *record, 0) : KEEL_OK);
        r->subject = NULL;
    }
    r->path = folder;
    return KEEL_OK;
}

/* What a folder is opened by, the best first. */
typedef enum role {
    ROLE_INDEX,
    ROLE_WEIGHTS,
    ROLE_OTHER_INDEX,
    ROLE_OTHER_WEIGHTS,
    ROLE_PROGRAM,
    ROLE_JSON, /* perhaps a program, perhaps a configuration */
    ROLE_NONE
} role;

static role role_of(const char *name) {
    if (text_ends_with(name, ".index.json")) {
        return text_ends_with(name, ".safetensors.index.json") ? ROLE_INDEX : ROLE_OTHER_INDEX;
    }
    if (text_ends_with(name, ".safetensors") || path_is_combined(name)) {
        return ROLE_WEIGHTS;
    }
    if (keel_format_of_path(name) != KEEL_FORMAT_UNKNOWN || text_ends_with(name, ".pt") ||
        text_ends_with(name, ".pth") || text_ends_with(name, ".bin")) {
        return ROLE_OTHER_WEIGHTS;
    }
    if (strcmp(name, "__model__") == 0 || text_ends_with(name, ".pdmodel")) {
        return ROLE_PROGRAM;
    }
    return text_ends_with(name, ".json") ? ROLE_JSON : ROLE_NONE;
}

/* By the first file of that role that is a program. */
static keel_status read_by_program(reader *r, const char *folder, const node *names, role wanted,
                                   contents *found) {
    for (size_t i = 0; i < names->count; i += 2) {
        char path[KEEL_PATH_SIZE];
        program declared = {0};
        if (role_of(names->items[i]->text) == wanted) {
            TRY(path_join(r, folder, names->items[i], path));
            TRY(program_read(r, path, &declared));
        }
        if (declared.path != NULL) {
            return read_records(r, folder, declared.variables, &declared, found);
        }
    }
    r->path = folder;
    return reader_refuse(r, NO_OFFSET, "this folder holds no checkpoint");
}

keel_status folder_read(reader *r, input_file *folder, contents *found) {
    node *names = NULL;
    TRY(list_folder(r, folder, &names));
    role best = ROLE_NONE;
    const node *chosen = NULL;
    const node *rival = NULL;
    for (size_t i = 0; i < names->count; i += 2) {
        role own = role_of(names->items[i]->text);
        rival = own < best ? NULL : own == best ? names->items[i] : rival;
        chosen = own < best ? names->items[i] : chosen;
        best = own < best ? own : best;
    }
    if (names->count == 0) {
        return reader_refuse(r, NO_OFFSET, "this folder is empty");
    }
    if (chosen == NULL) {
        return read_records(r, folder->path, names, NULL, found);
    }
    if (rival != NULL && best != ROLE_JSON) {
        return reader_refuse(r, NO_OFFSET,
                             "this folder holds both '%.*s' and '%.*s'; name the file to open",
                             NAME_ARGUMENTS(chosen), NAME_ARGUMENTS(rival));
    }
    if (best >= ROLE_PROGRAM) {
        return read_by_program(r, folder->path, names, best, found);
    }
    input_file *file = NULL;
    TRY(open_in(r, folder->path, chosen, &file));
    return file_read(r, file, true, found);
}
