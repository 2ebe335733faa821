#include "stored_files.h"

#include <string.h>

/* Any bytes will do. The sixth from the end is a NaN in 8 bits. */
#define ELEMENTS "\x01\0\0\x80\xff\xff\xff\xff\0\0\x80\x3f\0\0\0\xc0\0\0\x7f\x38\xc4\x01\x7c\xbc"

static const char safetensors_header[] =
    "{\"uint64\":{\"dtype\":\"U64\",\"shape\":[3],\"data_offsets\":[0,24]},"
    "\"complex64\":{\"dtype\":\"C64\",\"shape\":[3],\"data_offsets\":[24,48]},"
    "\"uint32\":{\"dtype\":\"U32\",\"shape\":[3],\"data_offsets\":[48,60]},"
    "\"uint16\":{\"dtype\":\"U16\",\"shape\":[3],\"data_offsets\":[60,66]},"
    "\"float8_e4m3fn\":{\"dtype\":\"F8_E4M3\",\"shape\":[3],\"data_offsets\":[66,69]},"
    "\"float8_e5m2\":{\"dtype\":\"F8_E5M2\",\"shape\":[3],\"data_offsets\":[69,72]}}";

static void add_if_missing(memory_files *files, const char *path, const void *data, size_t size) {
    if (memory_files_get(files, path, &(size_t){0}) == NULL) {
        (void)memory_files_put(files, path, data, size);
    }
}

void add_stored_files(memory_files *files) {
    static const char npy[] =
        "\x93NUMPY\x01\0\x36\0{'descr':'<c16','fortran_order':False,'shape':(3,)}  \n" ELEMENTS
            ELEMENTS;
    add_if_missing(files, STORED_NPY, npy, sizeof npy - 1);

    static const char elements[] = ELEMENTS ELEMENTS ELEMENTS;
    uint64_t length = sizeof safetensors_header - 1;
    char file[sizeof length + sizeof safetensors_header - 1 + sizeof elements - 1];
    memcpy(file, &length, sizeof length);
    memcpy(file + sizeof length, safetensors_header, length);
    memcpy(file + sizeof length + length, elements, sizeof elements - 1);
    add_if_missing(files, STORED_SAFETENSORS, file, sizeof file);
}
