/* Values and signatures as Python writes them. */
#include "core/array.h"
#include "core/value.h"
#include "script/number.h"
#include "script/text.h"

#include <keel/script.h>

static void put_items(text *out, keel_value value, const char *open, const char *close) {
    text_string(out, open);
    for (size_t i = 0; i < value.count && out->status == KEEL_OK; i++) {
        if (i > 0) {
            text_string(out, value.kind == KEEL_KIND_DICT && i % 2 == 1 ? ": " : ", ");
        }
        text_repr(out, value.kind == KEEL_KIND_INTS ? keel_int(value.ints[i]) : value.items[i]);
    }
    text_string(out, close);
}

/* In Paddle's eager mode a tensor array is a list. */
static void put_array(text *out, keel_array handle) {
    keel_value list = array_to_list(out->cx, array_of(out->cx, handle));
    text_fail(out, keel_check(list));
    text_repr(out, list);
    keel_release(out->cx, list);
}

void text_repr(text *out, keel_value value) {
    if (out->status != KEEL_OK) {
        return;
    }
    switch (value.kind) {
    case KEEL_KIND_NONE:
        text_string(out, "None");
        break;
    case KEEL_KIND_ELLIPSIS:
        text_string(out, "Ellipsis");
        break;
    case KEEL_KIND_BOOL:
        text_string(out, value.integer != 0 ? "True" : "False");
        break;
    case KEEL_KIND_INT:
        text_int(out, value.integer);
        break;
    case KEEL_KIND_FLOAT: {
        numeral written;
        numeral_repr(&written, value.real, KEEL_FLOAT64);
        text_put(out, written.text, written.size);
        break;
    }
    case KEEL_KIND_DTYPE:
        text_string(out, value.count == NUMPY_MARK ? "" : "paddle.");
        text_string(out, keel_dtype_name(value.dtype));
        break;
    case KEEL_KIND_STRING:
    case KEEL_KIND_BYTES:
        text_quoted(out, value, false);
        break;
    case KEEL_KIND_INTS:
    case KEEL_KIND_LIST:
        put_items(out, value, "[", "]");
        break;
    case KEEL_KIND_TUPLE:
        put_items(out, value, "(", value.count == 1 ? ",)" : ")");
        break;
    case KEEL_KIND_DICT:
        put_items(out, value, "{", "}");
        break;
    case KEEL_KIND_SLICE:
        put_items(out, value, "slice(", ")");
        break;
    case KEEL_KIND_TENSOR:
        if (value.count == NUMPY_MARK) {
            text_numpy_array(out, value.tensor, true);
        } else {
            text_paddle_tensor(out, value.tensor);
        }
        break;
    case KEEL_KIND_ARRAY:
        put_array(out, value.array);
        break;
    default:
        text_string(out, "<object>");
    }
}

void text_str(text *out, keel_value value) {
    if (value.kind == KEEL_KIND_STRING) {
        text_put(out, value.text, value.count);
    } else if (value.kind == KEEL_KIND_TENSOR && value.count == NUMPY_MARK) {
        text_numpy_array(out, value.tensor, false);
    } else {
        text_repr(out, value);
    }
}

keel_value keel_repr(keel_context *cx, keel_value value) {
    text out = {cx, .status = value_validate(cx, &value)};
    text_repr(&out, value);
    return text_finish(&out);
}

keel_value keel_op_signature(keel_context *cx, const keel_op *op) {
    if (op == NULL) {
        return keel_failed(keel_fail(cx, KEEL_ERROR_VALUE, "there is no op to describe"));
    }
    text out = {cx};
    text_string(&out, op->name);
    text_string(&out, "(");
    for (const keel_param *param = op->params; param->name != NULL; param++) {
        text_string(&out, param == op->params ? "" : ", ");
        text_string(&out, param->name);
        if (param->optional) {
            text_string(&out, "=");
            text_repr(&out, param->fallback);
        }
    }
    text_string(&out, ")");
    return text_finish(&out);
}
