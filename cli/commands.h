/* The subcommands: options in, exit code out. `argv[0]` is the command's name. */
#ifndef WEIR_CLI_COMMANDS_H
#define WEIR_CLI_COMMANDS_H

#include "lib/base/status.h"

enum status command_check(int argc, char **argv);
enum status command_replay(int argc, char **argv);
enum status command_bench(int argc, char **argv);
enum status command_plan(int argc, char **argv);
enum status command_compare(int argc, char **argv);
enum status command_report(int argc, char **argv);
enum status command_lint(int argc, char **argv);
enum status command_serve(int argc, char **argv);

#endif
