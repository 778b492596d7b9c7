/* Expressions. */
#include "server/template/interpreter.h"

static struct value evaluate_part(struct interpreter *interpreter, const struct node *node,
                                  int part)
{
    return interpreter_evaluate(interpreter, node->parts[part]);
}

static struct value evaluate_collection(struct interpreter *interpreter, const struct node *node)
{
    struct sandbox *sandbox = &interpreter->sandbox;
    struct value collection = node->kind == NODE_DICT ? dict_create(sandbox, 0) : node->value;
    for (const struct node *item = node->parts[0]; item != NULL; item = item->next) {
        struct value value = interpreter_evaluate(interpreter, item);
        if (node->kind == NODE_DICT) {
            item = item->next;
            dict_set(sandbox, collection.dict, value, interpreter_evaluate(interpreter, item));
        } else {
            value_append(sandbox, &collection, value);
        }
    }
    return collection;
}

/* Not inlined, so that only a call takes stack for arguments. */
__attribute__((noinline)) static struct value
evaluate_call(struct interpreter *interpreter, const struct node *node, struct value subject)
{
    struct sandbox *sandbox = &interpreter->sandbox;
    struct entry items[ARGUMENT_LIMIT];
    struct arguments arguments = {items, 0};
    for (const struct node *item = node->parts[1]; item != NULL; item = item->next) {
        items[arguments.count++] = (struct entry){
            item->keyword.bytes != NULL ? value_string(item->keyword) : (struct value){0},
            interpreter_evaluate(interpreter, item)};
    }
    sandbox->line = node->line;
    struct call call = {sandbox, interpreter->now_s, subject, arguments};
    if (node->kind == NODE_METHOD && subject.kind != node->value.kind) {
        if (subject.kind == VALUE_UNDEFINED) {
            value_refuse(sandbox, "call a method of", subject);
        }
        sandbox_fail(sandbox, "%s has no method '%s'", value_kind_name(subject),
                     node->builtin->name);
    }
    if (node->kind != NODE_CALL) {
        return builtin_call(node->builtin, call);
    }
    if (subject.kind == VALUE_MACRO) {
        return interpreter_call_macro(interpreter, subject.macro, arguments);
    }
    if (subject.kind != VALUE_FUNCTION) {
        value_refuse(sandbox, "call", subject);
    }
    return builtin_call(subject.function, call);
}

/* For the kinds that begin by evaluating their first part. */
static struct value evaluate_after(struct interpreter *interpreter, const struct node *node,
                                   struct value first)
{
    struct sandbox *sandbox = &interpreter->sandbox;
    switch (node->kind) {
    case NODE_ATTRIBUTE:
        return value_attribute(sandbox, first, node->value.string);
    case NODE_SUBSCRIPT:
        return value_subscript(sandbox, first, evaluate_part(interpreter, node, 1));
    case NODE_SLICE: {
        struct value start = evaluate_part(interpreter, node, 1);
        struct value stop = evaluate_part(interpreter, node, 2);
        return value_slice(sandbox, first, start, stop, evaluate_part(interpreter, node, 3));
    }
    case NODE_OPERATION:
        return value_operate(sandbox, node->operation, first, evaluate_part(interpreter, node, 1));
    case NODE_AND:
    case NODE_OR:
        return value_truth(first) == (node->kind == NODE_OR) ? first
                                                             : evaluate_part(interpreter, node, 1);
    case NODE_NOT:
        return value_boolean(!value_truth(first));
    case NODE_CHOICE:
        return evaluate_part(interpreter, node, value_truth(first) ? 1 : 2);
    case NODE_MISSING:
        sandbox->line = node->line;
        builtin_refuse(sandbox, node->missing_kind, node->value.string);
    default:
        return evaluate_call(interpreter, node, first);
    }
}

struct value interpreter_evaluate(struct interpreter *interpreter, const struct node *node)
{
    interpreter->sandbox.line = node->line;
    sandbox_enter(&interpreter->sandbox);
    struct value value;
    switch (node->kind) {
    case NODE_LITERAL:
        value = node->value;
        break;
    case NODE_VARIABLE:
        value = interpreter_variable(interpreter, node->variable);
        break;
    case NODE_SEQUENCE:
    case NODE_DICT:
        value = evaluate_collection(interpreter, node);
        break;
    case NODE_CAPTURE:
        value = interpreter_capture(interpreter, node->parts[0]);
        break;
    default:
        value = evaluate_after(interpreter, node, evaluate_part(interpreter, node, 0));
    }
    sandbox_leave(&interpreter->sandbox);
    return value;
}
