"""A rule that compiles a .pt2 archive with dealias.

`dealias-client`, and `dealias` for when the daemon is down, are taken from PATH. .bazelrc passes
PATH and the daemon's address on to the action.
"""

_COMMAND = """
fallback=$(command -v dealias)
exec dealias-client ${fallback:+"--fallback=$fallback"} "$@"
"""

def _dealias_compile(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".pt2")
    arguments = ctx.actions.args()
    arguments.add(ctx.file.src)
    arguments.add("-o", output)
    arguments.add("--target", ctx.attr.target)
    arguments.add_all(ctx.attr.op_schemas, before_each = "--op-schema")
    arguments.add_all(ctx.attr.flags)
    ctx.actions.run_shell(
        inputs = [ctx.file.src],
        outputs = [output],
        command = _COMMAND,
        arguments = [arguments],
        use_default_shell_env = True,
        # A sandbox would hide a daemon on this machine's loopback or on a socket under /tmp.
        execution_requirements = {"no-sandbox": "1", "requires-network": "1"},
        mnemonic = "Dealias",
        progress_message = "Compiling %{input} with dealias",
    )
    return [DefaultInfo(files = depset([output]))]

dealias_compile = rule(
    implementation = _dealias_compile,
    doc = "Makes NAME.pt2, a functional program, from `src`.",
    attrs = {
        "src": attr.label(mandatory = True, allow_single_file = [".pt2"]),
        "target": attr.string(
            default = "opaque",
            values = ["functional", "opaque", "executorch", "vulkan"],
        ),
        "op_schemas": attr.string_list(doc = "The schemas of custom operators."),
        "flags": attr.string_list(doc = "Further flags of dealias-client."),
    },
)
