//! Graphs, their instances, and the nodes whose parameters are the driver's.

use super::prelude::*;

forward! { in_context:
    cudaGraphCreate(out, flags) => cuGraphCreate;
    cudaGraphClone(out, graph) => cuGraphClone;
    cudaGraphDestroy(graph) => cuGraphDestroy;
    cudaGraphDestroyNode(node) => cuGraphDestroyNode;
    cudaGraphDebugDotPrint(graph, path, flags) => cuGraphDebugDotPrint;
    cudaGraphGetNodes(graph, out, count) => cuGraphGetNodes;
    cudaGraphGetRootNodes(graph, out, count) => cuGraphGetRootNodes;
    cudaGraphNodeFindInClone(out, node, clone) => cuGraphNodeFindInClone;
    cudaGraphNodeGetContainingGraph(node, out) => cuGraphNodeGetContainingGraph;
    cudaGraphNodeGetType(node, out) => cuGraphNodeGetType;

    cudaGraphGetEdges(graph, from, to, edges, count) => cuGraphGetEdges_v2;
    cudaGraphGetEdges_12(graph, from, to, count) => cuGraphGetEdges;
    cudaGraphAddDependencies(graph, from, to, edges, count) => cuGraphAddDependencies_v2;
    cudaGraphAddDependencies_12(graph, from, to, count) => cuGraphAddDependencies;
    cudaGraphRemoveDependencies(graph, from, to, edges, count) => cuGraphRemoveDependencies_v2;
    cudaGraphRemoveDependencies_12(graph, from, to, count) => cuGraphRemoveDependencies;
    cudaGraphNodeGetDependencies(node, out, edges, count) => cuGraphNodeGetDependencies_v2;
    cudaGraphNodeGetDependencies_12(node, out, count) => cuGraphNodeGetDependencies;
    cudaGraphNodeGetDependentNodes(node, out, edges, count) => cuGraphNodeGetDependentNodes_v2;
    cudaGraphNodeGetDependentNodes_12(node, out, count) => cuGraphNodeGetDependentNodes;

    cudaGraphAddEmptyNode(out, graph, after, count) => cuGraphAddEmptyNode;
    cudaGraphAddHostNode(out, graph, after, count, params) => cuGraphAddHostNode;
    cudaGraphHostNodeGetParams(node, out) => cuGraphHostNodeGetParams;
    cudaGraphHostNodeSetParams(node, params) => cuGraphHostNodeSetParams;
    cudaGraphExecHostNodeSetParams(instance, node, params) => cuGraphExecHostNodeSetParams;
    cudaGraphAddChildGraphNode(out, graph, after, count, child) => cuGraphAddChildGraphNode;
    cudaGraphChildGraphNodeGetGraph(node, out) => cuGraphChildGraphNodeGetGraph;
    cudaGraphExecChildGraphNodeSetParams(instance, node, child) => cuGraphExecChildGraphNodeSetParams;
    cudaGraphAddEventRecordNode(out, graph, after, count, event) => cuGraphAddEventRecordNode;
    cudaGraphEventRecordNodeGetEvent(node, out) => cuGraphEventRecordNodeGetEvent;
    cudaGraphEventRecordNodeSetEvent(node, event) => cuGraphEventRecordNodeSetEvent;
    cudaGraphExecEventRecordNodeSetEvent(instance, node, event) => cuGraphExecEventRecordNodeSetEvent;
    cudaGraphAddEventWaitNode(out, graph, after, count, event) => cuGraphAddEventWaitNode;
    cudaGraphEventWaitNodeGetEvent(node, out) => cuGraphEventWaitNodeGetEvent;
    cudaGraphEventWaitNodeSetEvent(node, event) => cuGraphEventWaitNodeSetEvent;
    cudaGraphExecEventWaitNodeSetEvent(instance, node, event) => cuGraphExecEventWaitNodeSetEvent;
    cudaGraphAddMemAllocNode(out, graph, after, count, params) => cuGraphAddMemAllocNode;
    cudaGraphMemAllocNodeGetParams(node, out) => cuGraphMemAllocNodeGetParams;
    cudaGraphAddMemFreeNode(out, graph, after, count, address) => cuGraphAddMemFreeNode;
    cudaGraphMemFreeNodeGetParams(node, out) => cuGraphMemFreeNodeGetParams;
    cudaGraphMemsetNodeGetParams(node, out) => cuGraphMemsetNodeGetParams;
    cudaGraphMemsetNodeSetParams(node, params) => cuGraphMemsetNodeSetParams;
    cudaGraphKernelNodeGetAttribute(node, id, out) => cuGraphKernelNodeGetAttribute;
    cudaGraphKernelNodeSetAttribute(node, id, value) => cuGraphKernelNodeSetAttribute;

    cudaGraphInstantiate(out, graph, flags) => cuGraphInstantiateWithFlags;
    cudaGraphInstantiateWithParams(out, graph, params) => cuGraphInstantiateWithParams;
    cudaGraphExecGetFlags(instance, out) => cuGraphExecGetFlags;
    cudaGraphExecUpdate(instance, graph, out) => cuGraphExecUpdate_v2;
    cudaGraphExecDestroy(instance) => cuGraphExecDestroy;
    cudaGraphNodeGetEnabled(instance, node, out) => cuGraphNodeGetEnabled;
    cudaGraphNodeSetEnabled(instance, node, is_enabled) => cuGraphNodeSetEnabled;
    cudaGraphUpload(instance, stream) => cuGraphUpload;
    cudaGraphLaunch(instance, stream) => cuGraphLaunch;

    cudaDeviceGraphMemTrim(device) => cuDeviceGraphMemTrim;
    cudaDeviceGetGraphMemAttribute(device, attribute, out) => cuDeviceGetGraphMemAttribute;
    cudaDeviceSetGraphMemAttribute(device, attribute, value) => cuDeviceSetGraphMemAttribute;

    cudaUserObjectCreate(out, data, destroy, count, flags) => cuUserObjectCreate;
    cudaUserObjectRetain(object, count) => cuUserObjectRetain;
    cudaUserObjectRelease(object, count) => cuUserObjectRelease;
    cudaGraphRetainUserObject(graph, object, count, flags) => cuGraphRetainUserObject;
    cudaGraphReleaseUserObject(graph, object, count) => cuGraphReleaseUserObject;
}

pub use {
    cudaGraphAddDependencies as cudaGraphAddDependencies_v2,
    cudaGraphGetEdges as cudaGraphGetEdges_v2,
    cudaGraphInstantiate as cudaGraphInstantiateWithFlags,
    cudaGraphNodeGetDependencies as cudaGraphNodeGetDependencies_v2,
    cudaGraphNodeGetDependentNodes as cudaGraphNodeGetDependentNodes_v2,
    cudaGraphRemoveDependencies as cudaGraphRemoveDependencies_v2,
};
