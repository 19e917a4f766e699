"""The part of TensorFlow's GraphDef message that holds constants, so that the host needs no TensorFlow.

Names and numbers are those of tensorflow/core/framework/*.proto. protobuf skips the fields that are not listed.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

_SCHEMA = """
name: "graph_def.proto"
syntax: "proto3"
message_type {
  name: "GraphDef"
  field { number: 1 name: "node" type: TYPE_MESSAGE type_name: "NodeDef" label: LABEL_REPEATED }
}
message_type {
  name: "NodeDef"
  field { number: 1 name: "name" type: TYPE_STRING }
  field { number: 2 name: "op" type: TYPE_STRING }
  field { number: 5 name: "attr" type: TYPE_MESSAGE type_name: "AttrEntry" label: LABEL_REPEATED }
}
message_type {
  name: "AttrEntry"
  field { number: 1 name: "key" type: TYPE_STRING }
  field { number: 2 name: "value" type: TYPE_MESSAGE type_name: "AttrValue" }
}
message_type {
  name: "AttrValue"
  field { number: 8 name: "tensor" type: TYPE_MESSAGE type_name: "TensorProto" }
}
message_type {
  name: "TensorProto"
  field { number: 1 name: "dtype" type: TYPE_INT32 }
  field { number: 2 name: "tensor_shape" type: TYPE_MESSAGE type_name: "TensorShapeProto" }
  field { number: 4 name: "tensor_content" type: TYPE_BYTES }
  field { number: 5 name: "float_val" type: TYPE_FLOAT label: LABEL_REPEATED }
  field { number: 6 name: "double_val" type: TYPE_DOUBLE label: LABEL_REPEATED }
  field { number: 13 name: "half_val" type: TYPE_INT32 label: LABEL_REPEATED }
}
message_type {
  name: "TensorShapeProto"
  field { number: 2 name: "dim" type: TYPE_MESSAGE type_name: "Dim" label: LABEL_REPEATED }
}
message_type {
  name: "Dim"
  field { number: 1 name: "size" type: TYPE_INT64 }
}
"""

_pool = descriptor_pool.DescriptorPool()  # not the default one, which TensorFlow would share
_pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
GraphDef: Any = message_factory.GetMessageClass(_pool.FindMessageTypeByName("GraphDef"))
