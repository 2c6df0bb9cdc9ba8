"""Rules that compile a .pt2 archive with dealias.

`dealias-client`, and `dealias` for when a daemon is down, are taken from PATH. .bazelrc passes PATH
and the daemon's address, if there is one, on to the action.
"""

_COMMAND = """
fallback=$(command -v dealias)
exec dealias-client ${fallback:+"--fallback=$fallback"} "$@"
"""

_COMMON = {
    "src": attr.label(mandatory = True, allow_single_file = [".pt2"]),
    "op_schemas": attr.string_list(doc = "The schemas of custom operators."),
    "flags": attr.string_list(doc = "Further flags of dealias-client."),
}

def _run_client(ctx, outputs, flags):
    arguments = ctx.actions.args()
    arguments.add(ctx.file.src)
    arguments.add("-o", outputs[0])
    arguments.add_all(ctx.attr.op_schemas, before_each = "--op-schema")
    arguments.add_all(flags + ctx.attr.flags)
    ctx.actions.run_shell(
        inputs = [ctx.file.src],
        outputs = outputs,
        command = _COMMAND,
        arguments = [arguments],
        use_default_shell_env = True,
        # A sandbox would hide a daemon on this machine's loopback or on a socket under /tmp.
        execution_requirements = {"no-sandbox": "1", "requires-network": "1"},
        mnemonic = "Dealias",
        progress_message = "Compiling %{input} with dealias",
    )
    return [DefaultInfo(files = depset(outputs[:1]))]

def _dealias_compile(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".pt2")
    return _run_client(ctx, [output], ["--target", ctx.attr.target])

dealias_compile = rule(
    implementation = _dealias_compile,
    doc = "Makes NAME.pt2, a functional program, from `src`.",
    attrs = dict(
        _COMMON,
        target = attr.string(
            default = "opaque",
            values = ["functional", "opaque", "executorch", "vulkan"],
        ),
    ),
)

def _dealias_lower(ctx):
    flags = ["--delegate", ctx.attr.delegate, "--kernels", ctx.outputs.kernels.path]
    return _run_client(ctx, [ctx.outputs.pte, ctx.outputs.kernels], flags)

dealias_lower = rule(
    implementation = _dealias_lower,
    doc = "Makes NAME.pte, an ExecuTorch program, and NAME.kernels, the kernels that it calls.",
    attrs = dict(
        _COMMON,
        delegate = attr.string(default = "xnnpack", values = ["xnnpack", "vulkan", "none"]),
    ),
    outputs = {"pte": "%{name}.pte", "kernels": "%{name}.kernels"},
)
