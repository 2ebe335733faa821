#include "checkpoint_rules.h"

#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <yajl/yajl_tree.h>

static bool is_listed(const char *list, const char *word) {
    char spaced[600];
    (void)snprintf(spaced, sizeof spaced, " %s ", word);
    return strchr(word, ' ') == NULL && strstr(list, spaced) != NULL;
}

static yajl_val member(yajl_val object, const char *key, yajl_type type) {
    yajl_val found = yajl_tree_get(object, (const char *[]){key, NULL}, type);
    FUZZ_EXPECT(found != NULL, "safetensors was accepted without a field: %s", key);
    return found;
}

/* Every dtype is a known one, and every byte of the data belongs to exactly one tensor. */
static void check_tensors(yajl_val header, size_t data_size) {
    uint8_t *claimed = fuzz_allocate(data_size + 1, 1);
    for (size_t i = 0; i < header->u.object.len; i++) {
        yajl_val tensor = header->u.object.values[i];
        if (strcmp(header->u.object.keys[i], "__metadata__") == 0) {
            continue;
        }
        const char *dtype = member(tensor, "dtype", yajl_t_string)->u.string;
        FUZZ_EXPECT(
            is_listed(" BOOL U8 I8 U16 I16 U32 I32 U64 I64 F8_E4M3 F8_E5M2 F16 BF16 F32 F64 C64 ",
                      dtype),
            "safetensors was accepted with an unknown dtype: %s", dtype);
        yajl_val *ends = member(tensor, "data_offsets", yajl_t_array)->u.array.values;
        for (long long at = ends[0]->u.number.i; at < ends[1]->u.number.i; at++) {
            FUZZ_EXPECT((size_t)at < data_size && claimed[at]++ == 0,
                        "safetensors was accepted with a byte that is shared or missing: %lld", at);
        }
    }
    FUZZ_EXPECT(memchr(claimed, 0, data_size) == NULL, "safetensors was accepted with a gap");
    free(claimed);
}

static void check_safetensors(const uint8_t *data, size_t size) {
    uint64_t length = 0;
    memcpy(&length, data, sizeof length);
    char *text = memcpy(fuzz_allocate(length + 1, 1), data + 8, length);
    /* YAJL's trees cut strings short at a NUL, and refuse numbers that are out of range. */
    yajl_val header = strstr(text, "\\u0000") == NULL ? yajl_tree_parse(text, NULL, 0) : NULL;
    if (header != NULL) {
        check_tensors(header, size - 8 - length);
    }
    yajl_tree_free(header);
    free(text);
}

static void check_global(const char *module, const char *name) {
    static const char *const allowed[][2] = {
        {" builtins __builtin__ ",
         " bytearray bytes dict eval float frozenset int list long set tuple "},
        {" _codecs ", " encode "},
        {" collections ", " Counter OrderedDict defaultdict "},
        {" numpy ", " dtype ndarray "},
        {" numpy.core.multiarray numpy._core.multiarray ", " _reconstruct scalar "},
        {" numpy.core.numeric numpy._core.numeric ", " _frombuffer "},
        {" paddle.framework.io_utils ", " _reconstruct_dense_tensor_data "},
        {" torch ", " Size Tensor device "},
        {" torch._tensor ", " _rebuild_from_type_v2 "},
        {" torch._utils ", " _rebuild_parameter _rebuild_parameter_with_state _rebuild_tensor_v2 "
                           "_rebuild_tensor_v3 "},
        {" torch.storage ", " UntypedStorage "},
        {" torch.torch_version ", " TorchVersion "},
    };
    keel_dtype dtype = KEEL_BOOL;
    bool known = strcmp(module, "torch") == 0 &&
                 (strstr(name, "Storage") != NULL || keel_dtype_find(name, strlen(name), &dtype));
    for (size_t i = 0; i < sizeof allowed / sizeof *allowed; i++) {
        known = known || (is_listed(allowed[i][0], module) && is_listed(allowed[i][1], name));
    }
    FUZZ_EXPECT(known, "a pickle was accepted with a name that is not data: %s.%s", module, name);
}

static void take_line(fuzz_input *input, char line[UINT8_MAX + 1]) {
    const uint8_t *end = memchr(input->data, '\n', input->size);
    FUZZ_EXPECT(end != NULL && end - input->data <= UINT8_MAX,
                "a pickle was accepted with a long line");
    size_t size = (size_t)(end - input->data);
    fuzz_take_bytes(input, line, size + 1);
    line[size] = 0;
}

static bool is_one_of(uint8_t opcode, const char *opcodes) {
    return opcode != 0 && strchr(opcodes, opcode) != NULL;
}

/* Checks each name that is spelt out where it is used. */
static void check_pickle(fuzz_input input) {
    char texts[2][UINT8_MAX + 1] = {""};
    int fresh_texts = 0;
    while (input.size > 0) {
        uint8_t opcode = 0;
        uint64_t number = 0;
        fuzz_take_bytes(&input, &opcode, 1);
        fuzz_take_bytes(&input, &number,
                        is_one_of(opcode, "KhqCU\x80\x8a\x8c")   ? 1
                        : is_one_of(opcode, "M")                 ? 2
                        : is_one_of(opcode, "JjrBTX")            ? 4
                        : is_one_of(opcode, "G\x8d\x8e\x95\x96") ? 8
                                                                 : 0);
        if (opcode == 0x8c) {
            memcpy(texts[0], texts[1], sizeof texts[0]);
            fuzz_take_bytes(&input, texts[1], number);
            texts[1][number] = 0;
        } else if (is_one_of(opcode, "CUBTX\x8a\x8d\x8e\x96")) {
            FUZZ_EXPECT(number <= input.size, "a pickle was accepted with a string past its end");
            input = (fuzz_input){input.data + number, input.size - number};
        }
        for (int line = 0; line < (opcode == 'c' ? 2 : is_one_of(opcode, "IL")); line++) {
            take_line(&input, texts[line]);
        }
        if (opcode == 'c' || (opcode == 0x93 && fresh_texts >= 2)) {
            check_global(texts[0], texts[1]);
        }
        fresh_texts = opcode == 0x8c ? fresh_texts + 1 : opcode == 0x94 ? fresh_texts : 0;
    }
}

void expect_lawful_file(const char *format, const uint8_t *data, size_t size) {
    /* An index of shards is JSON alone. */
    if (strcmp(format, "safetensors") == 0 && size > 8 && data[7] == 0) {
        check_safetensors(data, size);
    } else if (strcmp(format, "paddle-pickle") == 0) {
        check_pickle((fuzz_input){data, size});
    }
}
