openapi: 3.0.3
info:
  title: dealias
  version: "1"
  description: |
    Removes in-place writes and view aliasing from `torch.export` programs, and lowers them to
    ExecuTorch.
    Every error is an RFC 9457 document with a stable `code`.
security:
  - {}
  - token: []
paths:
  /v1/compile:
    post:
      operationId: compile
      summary: Compile a program
      description: |
        The body is recognised by its content, whatever the `Content-Type`. It may be in gzip, and
        its text in UTF-8 or UTF-16. An option in the query wins over the same in an envelope.
      parameters:
        - name: target
          in: query
          schema: {$ref: "#/components/schemas/TargetName"}
        - name: passes
          in: query
          description: Run just these. With none, the program is only read and written.
          explode: false
          allowEmptyValue: true
          schema: {type: array, items: {$ref: "#/components/schemas/PassName"}}
        - name: skip
          in: query
          description: Leave these out.
          explode: false
          allowEmptyValue: true
          schema: {type: array, items: {$ref: "#/components/schemas/PassName"}}
        - name: print_after
          in: query
          description: Passes whose reports get a `listing`; with `input`, so does `before`.
          explode: false
          allowEmptyValue: true
          schema:
            type: array
            items:
              anyOf:
                - $ref: "#/components/schemas/PassName"
                - {type: string, enum: [input, all]}
        - name: output
          in: query
          schema: {$ref: "#/components/schemas/Output"}
        - name: metadata
          in: query
          schema: {$ref: "#/components/schemas/Metadata"}
        - name: verify
          in: query
          description: Check that the output is equivalent to the input.
          schema: {type: boolean, default: true}
        - name: opset
          in: query
          description: With `core`, operators are decomposed to Core ATen.
          schema: {type: string, enum: [aten, core], default: aten}
        - name: keep
          in: query
          description: Operators that `opset=core` leaves whole.
          explode: false
          schema: {type: array, items: {type: string, example: aten.linear}}
        - name: format
          in: query
          description: With `pte`, the body is an archive and the reply an ExecuTorch program.
          schema: {type: string, enum: [export, pte], default: export}
        - name: delegate
          in: query
          description: With `format=pte`. The default is `vulkan` for that target, else `xnnpack`.
          schema: {type: string, enum: [xnnpack, vulkan, none]}
        - name: bounds
          in: query
          description: With `format=pte`, maxima of dynamic sizes, as INPUT.DIM:MAX.
          explode: false
          schema: {type: array, items: {type: string, example: "tokens.1:128"}}
        - name: shared_arenas
          in: query
          description: With `format=pte`, the app gives all methods the same arenas. Without it,
            methods that share a written buffer are refused.
          schema: {type: boolean, default: false}
        - name: quantize
          in: query
          description: With `format=pte`, how the weights of linear layers and embeddings are stored.
          schema: {type: string, enum: [none, int8, int4], default: none}
        - name: keep_float
          in: query
          description: Patterns of weights that `quantize` leaves alone.
          explode: false
          schema: {type: array, items: {type: string, example: "layers.*.mlp"}}
        - name: calibration
          in: query
          description: With `quantize=int4`, a JSON object with the mean square of each input channel
            of each weight. It usually travels in the archive, as `extra/calibration.json`.
          schema: {type: string, example: '{"fc.weight": [0.5, 2]}'}
        - name: external_weights
          in: query
          description: With `format=pte`, patterns of weights that go to a .ptd file. `Accept` must
            then name a multipart type.
          explode: false
          schema: {type: array, items: {type: string, example: base_model}}
        - name: method
          in: query
          description: With `format=pte`, the name of an archive's only method.
          schema: {type: string, default: forward}
        - name: constant_methods
          in: query
          description: With `format=pte`, a JSON object of methods that return constants.
          schema: {type: string, example: '{"get_max_seq_len": 128}'}
        - name: op_schema
          in: query
          description: The schema of a custom operator. May be repeated.
          schema:
            type: array
            items: {type: string, example: "mylib::update(Tensor(a!) cache, Tensor x) -> ()"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              anyOf:
                - $ref: "#/components/schemas/Program"
                - $ref: "#/components/schemas/Envelope"
          application/octet-stream:
            schema: {type: string, format: binary, description: A .pt2 archive.}
          application/zip:
            schema:
              type: string
              format: binary
              description: A .pt2 archive, which may then be as large as `--max-archive`.
      responses:
        "200":
          description: The result, in the form that `output` names.
          headers:
            Server-Timing:
              description: Milliseconds in the queue, in each pass and in each other stage.
              required: true
              schema: {type: string}
            X-Request-Id: {$ref: "#/components/headers/RequestId"}
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Answer"
                  - $ref: "#/components/schemas/Program"
                  - $ref: "#/components/schemas/Diagnostics"
                  - $ref: "#/components/schemas/SeveralDiagnostics"
            application/zip:
              schema:
                type: string
                format: binary
                description: The archive, with its diagnostics in `extra/dealias.json`.
            application/octet-stream:
              schema: {type: string, format: binary, description: A .pte file.}
            text/plain:
              schema: {type: string, description: A listing.}
            multipart/form-data: &parts
              schema:
                description: If `Accept` names this type.
                type: object
                required: [diagnostics, result]
                properties:
                  diagnostics: {type: object}
                  result: {type: string, format: binary}
                  external_weights: {type: string, format: binary, description: A .ptd file.}
            multipart/mixed: *parts
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "406": {$ref: "#/components/responses/Malformed"}
        "408": {$ref: "#/components/responses/OverLimit"}
        "413": {$ref: "#/components/responses/OverLimit"}
        "415": {$ref: "#/components/responses/Malformed"}
        "422": {$ref: "#/components/responses/Refused"}
        "429": {$ref: "#/components/responses/TryAgain"}
        "500": {$ref: "#/components/responses/OurFault"}
        "503": {$ref: "#/components/responses/TryAgain"}
        "507": {$ref: "#/components/responses/DiskFull"}
  /v1/targets:
    get:
      operationId: targets
      summary: List the targets, their passes, and the operators that can be decomposed
      responses:
        "200":
          description: The targets, each with its passes in the order in which they run.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Targets"}
        "401": {$ref: "#/components/responses/Unauthorized"}
  /healthz:
    get:
      operationId: health
      summary: Whether the daemon is alive
      security: []
      responses:
        "200": {$ref: "#/components/responses/Well"}
  /readyz:
    get:
      operationId: readiness
      summary: Whether the daemon takes work
      security: []
      responses:
        "200": {$ref: "#/components/responses/Well"}
        "503": {$ref: "#/components/responses/TryAgain"}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      responses:
        "200":
          description: The text format, version 0.0.4.
          content:
            text/plain:
              schema: {type: string}
        "401": {$ref: "#/components/responses/Unauthorized"}
  /openapi.yaml:
    get:
      operationId: description
      summary: This description
      security: []
      responses:
        "200":
          description: OpenAPI 3.0.
          content:
            application/yaml: {}
  /:
    get:
      operationId: page
      summary: The web page
      security: []
      responses:
        "200":
          description: One self-contained file.
          content:
            text/html:
              schema: {type: string}
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: Required if the daemon was started with `--token-file`.
  headers:
    RequestId:
      description: The request's own, if it is a plain word of up to 64 characters; else a new one.
      required: true
      schema: {type: string}
  responses:
    Well:
      description: It is.
      content:
        application/json:
          schema:
            type: object
            required: [status, version]
            properties:
              status: {type: string, enum: [ok]}
              version: {type: string}
    Malformed:
      description: Not an export program, an inconsistent one, or a bad option or header.
      content: &problem
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Unauthorized:
      description: The bearer token is missing or wrong.
      content: *problem
    OverLimit:
      description: The request is too large or arrives too slowly.
      content: *problem
    Refused:
      description: A valid program that cannot be rewritten rightly.
      content: *problem
    TryAgain:
      description: The daemon is busy or draining, or the request ran past a deadline.
      headers:
        Retry-After:
          description: Seconds.
          required: true
          schema: {type: integer, minimum: 1}
      content: *problem
    OurFault:
      description: dealias made a mistake, and returns no program.
      content: *problem
    DiskFull:
      description: The daemon's scratch disk is full or cannot be written.
      content: *problem
  schemas:
    TargetName:
      type: string
      enum: [functional, opaque, executorch, vulkan]
      default: opaque
    PassName:
      type: string
      enum:
        - functionalize
        - widen-bfloat16
        - decompose
        - propagate-reshapes
        - forward-writes
        - simplify-views
        - fold-bitcasts
        - cse
        - dce
        - views-to-copies
        - elide-view-copies
        - remove-scalar-reads
        - legalize
        - bind-weights
        - fold-constants
        - guards
        - fuse
        - quantize
        - expand
        - partition
        - repair-kernels
        - schedule
        - free-views
        - reinplace
        - cat-in-place
        - update-state
        - plan-memory
    Output:
      type: string
      enum: [full, program, diagnostics, text]
      default: full
    Metadata:
      description: With `strip`, the output holds no stack traces or local paths.
      type: string
      enum: [keep, strip]
      default: keep
    Program:
      description: The `models/model.json` of a .pt2 archive, in schema version 8.
      type: object
      required: [graph_module, schema_version]
      properties:
        graph_module: {type: object}
        schema_version: {type: object}
    Envelope:
      description: A program with what else is known of it. It may hold any query option.
      type: object
      required: [program]
      properties:
        program: {$ref: "#/components/schemas/Program"}
        op_schemas: {type: array, items: {type: string}}
        shared_state:
          description: Parameters and buffers that share storage. A write to one is refused.
            Null says that they are not known, and a write that could hit one is refused.
          type: array
          nullable: true
          items: {type: string}
        target: {$ref: "#/components/schemas/TargetName"}
        output: {$ref: "#/components/schemas/Output"}
        metadata: {$ref: "#/components/schemas/Metadata"}
        verify: {type: boolean}
    Answer:
      type: object
      required: [program, diagnostics]
      properties:
        program: {$ref: "#/components/schemas/Program"}
        diagnostics: {$ref: "#/components/schemas/Diagnostics"}
    Diagnostics:
      type: object
      required: [target, before, after, mutated_inputs, passes]
      properties:
        target: {$ref: "#/components/schemas/TargetName"}
        before: {$ref: "#/components/schemas/Summary"}
        after: {$ref: "#/components/schemas/Summary"}
        mutated_inputs:
          type: array
          items:
            type: object
            required: [kind, name]
            properties:
              kind: {type: string}
              name: {type: string}
        passes: {type: array, items: {$ref: "#/components/schemas/PassReport"}}
        plan: {$ref: "#/components/schemas/Plan"}
        quantization: {$ref: "#/components/schemas/Quantization"}
        verification:
          type: object
          required: [verdict]
          properties:
            verdict: {type: string, enum: [proved, sampled, unknown]}
            elements:
              type: number
              description: Under `sampled`, those of all operands, outputs and written inputs.
            elements_followed: {type: number, description: How many of them were followed.}
            reason: {type: string}
            covers: {description: The stages that were checked., type: array, items: {type: string}}
            types_only:
              description: The stages of which only sizes and dtypes were checked.
              type: array
              items: {type: string}
    SeveralDiagnostics:
      description: Of an archive with several programs, by the program's name.
      type: object
      required: [programs]
      properties:
        programs:
          type: object
          additionalProperties: {$ref: "#/components/schemas/Diagnostics"}
        plan: {$ref: "#/components/schemas/Plan"}
        quantization: {$ref: "#/components/schemas/Quantization"}
    Quantization:
      description: With `quantize`, by the weight's name.
      type: object
      additionalProperties:
        type: object
        required: [scheme, bytes, float_bytes, relative_error, calibrated]
        properties:
          scheme: {type: string, enum: [float, int8, int4]}
          bytes: {$ref: "#/components/schemas/Count"}
          float_bytes: {$ref: "#/components/schemas/Count"}
          relative_error: {type: number, description: The norm of the errors over that of the weight.}
          calibrated: {type: boolean}
          reason: {type: string, description: Why the scheme is not the one that was asked for.}
    Plan:
      description: With `format=pte`, by the method's name.
      type: object
      additionalProperties:
        type: object
        required: [arena_bytes, state_bytes, constant_bytes, kernels, partitions]
        properties:
          arena_bytes: {$ref: "#/components/schemas/Count"}
          state_bytes: {$ref: "#/components/schemas/Count"}
          constant_bytes: {$ref: "#/components/schemas/Count"}
          instructions: {$ref: "#/components/schemas/Count"}
          kernels: {description: What the runtime must link., type: array, items: {type: string}}
          partitions: {type: array, items: {type: object}}
          guards:
            description: The instructions that fail a call, with the condition that did not hold.
            type: array
            items:
              type: object
              required: [instruction, condition]
              properties:
                instruction: {$ref: "#/components/schemas/Count"}
                condition: {type: string}
                node: {type: string}
                source: {type: string}
                module: {type: string}
    Summary:
      type: object
      required: [nodes, writes, views, copied_bytes]
      properties:
        nodes: {$ref: "#/components/schemas/Count"}
        writes: {$ref: "#/components/schemas/Count"}
        views: {$ref: "#/components/schemas/Count"}
        copied_bytes: {$ref: "#/components/schemas/Count"}
        listing: {type: string}
    PassReport:
      type: object
      required: [name, nodes_before, nodes_after, counters, remarks, remarks_omitted]
      properties:
        name: {$ref: "#/components/schemas/PassName"}
        nodes_before: {$ref: "#/components/schemas/Count"}
        nodes_after: {$ref: "#/components/schemas/Count"}
        copied_bytes_after: {$ref: "#/components/schemas/Count"}
        counters: {type: object, additionalProperties: {$ref: "#/components/schemas/Count"}}
        remarks: {type: array, items: {$ref: "#/components/schemas/Remark"}}
        remarks_omitted: {$ref: "#/components/schemas/Count"}
        listing: {type: string}
    Remark:
      type: object
      required: [kind, code, message]
      properties:
        kind: {type: string, enum: [applied, missed, warning]}
        code: {type: string}
        node: {type: string}
        source: {type: string, example: "model.py:41"}
        module: {type: string, example: layers.3.mlp}
        message: {type: string}
    Count: {type: integer, minimum: 0}
    Targets:
      type: object
      required: [default, targets, passes, decompositions]
      properties:
        default: {$ref: "#/components/schemas/TargetName"}
        targets:
          type: array
          items:
            type: object
            required: [name, description, passes]
            properties:
              name: {$ref: "#/components/schemas/TargetName"}
              description: {type: string}
              passes:
                type: array
                items:
                  type: object
                  required: [name, description]
                  properties:
                    name: {$ref: "#/components/schemas/PassName"}
                    description: {type: string}
        passes:
          type: array
          description: Every pass, with those that only `opset=core` and `format=pte` run.
          items:
            type: object
            required: [name, description]
            properties:
              name: {$ref: "#/components/schemas/PassName"}
              description: {type: string}
        decompositions:
          type: array
          description: The operators that `opset=core` and `format=pte` can decompose.
          items:
            type: object
            required: [family, operators]
            properties:
              family: {type: string, example: Activations}
              operators: {type: array, items: {type: string, example: aten.silu.default}}
    Problem:
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code: {type: string, description: Stable between releases., example: unknown_operator}
        detail: {type: string, description: What is wrong and what to do.}
        offset: {type: integer, description: In bytes of the JSON text as UTF-8.}
        pointer: {type: string, description: RFC 6901.}
        node: {type: string}
        source: {type: string, example: "model.py:41"}
