version: "1.0.0"
description: A quantized control policy as C source
