import type { Annotations } from './language.js';

const HOST_MEMORY = { handle: 'CUhostMemory', bytes: 'bytesize' };
const NONE = { fixed: 0 };

export const cuda: Annotations = {
  title: 'the CUDA driver',
  functions: /^cu[A-Z]/,
  constants: /^(CU_|CUDA_(SUCCESS|ERROR|VERSION))/,
  status: { type: 'CUresult', successes: 'CUDA_SUCCESS', text: 'cuGetErrorString' },
  sentinels: /_MAX$/,
  openEnums: 'CUstreamBatchMemOpType CUmemAllocationHandleType',
  handles: {
    CUcontext: { adoptable: true },
    CUstream: { adoptable: true },
    CUevent: { adoptable: true },
    CUfunction: { parent: 'CUmodule', endsWithParent: true },
  },
  callbacks: {
    CUhostFn: { params: 'userData', context: 'userData', once: true },
    CUstreamCallback: { params: 'hStream status userData', context: 'userData', once: true },
  },

  hints: {
    '*.hStream stream': { optional: true },
    '*.userData': { role: 'context' },
    '*.srcHost dstHost': { bytes: 'ByteCount', address: true },
    '*.p': { bytes: '1', address: true },
    '*.image fatCubin': { bytes: '1' },
    '*.kernelParams': { role: 'in', count: '', each: { bytes: '1' } },
    '*.extra options optionValues numOptions': NONE,
    '*.uuid pHandle pExecAffinity shareData_out value_out': { role: 'out' },
    '*.location shareData': { role: 'in' },
    '*.capabilities': { role: 'out', count: 'count' },
    '*.operations dptrs sizes paramArray desc map': { role: 'in', count: 'count' },
    '*.prefetchLocs prefetchLocIdxs': { role: 'in', count: 'numPrefetchLocs' },
    'CUDA_MEMCPY2D.srcHost dstHost': { address: true },
    'cuCtxCreate.ctxCreateParams': { role: 'in', optional: true },
    'CUctxCreateParams.execAffinityParams': { count: 'numExecAffinityParams' },
    'CUlaunchConfig.attrs': { count: 'numAttrs' },
    'cuCtxSetCurrent cuCtxGetCurrent cuCtxPopCurrent.ctx pctx': { optional: true },
    'cuCtxDestroy.ctx': { releases: true },
    'cuStreamDestroy.hStream': { releases: true },
    'cuEventDestroy.hEvent': { releases: true },
    'cuModuleUnload.hmod': { releases: true },
    'cuMemPoolDestroy.pool': { releases: true },
    'cuStreamQuery cuEventQuery.return': { also: ['CUDA_ERROR_NOT_READY'] },
    'cuDeviceGetName cuDeviceGetPCIBusId.name pciBusId': { role: 'out', text: 256 },
    'cuDeviceGetName cuDeviceGetPCIBusId.len': { fixed: 256 },
    'cuDeviceGetLuid.luid': { bytes: '8' },
    'cuModuleEnumerateFunctions.functions': { role: 'out', count: 'numFunctions' },
    'cuMemAllocHost cuMemHostAlloc.pp': HOST_MEMORY,
    'cuMemFreeHost.p': { handle: HOST_MEMORY.handle, releases: true },
    'cuMemHostRegister.p': { bytes: 'bytesize', address: true },
    'cuMemGetAllocationPropertiesFromHandle.prop': { role: 'out' },
    'cuMemRetainAllocationHandle.addr': { address: true },
    'cuMemRangeGetAttribute.data': { bytes: 'dataSize' },
    // This leaves room for the widest attribute.
    'cuPointerGetAttribute.data': { bytes: '16' },
    'cuMemPoolSetAttribute cuMemPoolGetAttribute cuPointerSetAttribute.value': { bytes: '8' },
  },

  bound: `
    cuGetErrorString cuGetErrorName cuInit cuDriverGetVersion cuDeviceGet cuDeviceGetCount cuDeviceGetName
    cuDeviceGetUuid cuDeviceGetLuid cuDeviceTotalMem cuDeviceGetAttribute cuDeviceGetHostAtomicCapabilities
    cuDeviceSetMemPool cuDeviceGetMemPool cuDeviceGetDefaultMemPool cuDeviceGetExecAffinitySupport
    cuFlushGPUDirectRDMAWrites cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease cuDevicePrimaryCtxSetFlags
    cuDevicePrimaryCtxGetState cuDevicePrimaryCtxReset cuCtxCreate cuCtxDestroy cuCtxPushCurrent cuCtxPopCurrent
    cuCtxSetCurrent cuCtxGetCurrent cuCtxGetDevice cuCtxGetDevice_v2 cuCtxGetFlags cuCtxSetFlags cuCtxGetId
    cuCtxSynchronize cuCtxSynchronize_v2 cuCtxSetLimit cuCtxGetLimit cuCtxGetCacheConfig cuCtxSetCacheConfig
    cuCtxGetApiVersion cuCtxGetStreamPriorityRange cuCtxResetPersistingL2Cache cuCtxGetExecAffinity cuCtxRecordEvent
    cuCtxWaitEvent cuModuleLoad cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary cuModuleUnload
    cuModuleGetLoadingMode cuModuleGetFunction cuModuleGetFunctionCount cuModuleEnumerateFunctions cuModuleGetGlobal
    cuMemGetInfo cuMemAlloc cuMemAllocPitch cuMemFree cuMemGetAddressRange cuMemAllocHost cuMemFreeHost cuMemHostAlloc
    cuMemHostGetDevicePointer cuMemHostGetFlags cuMemAllocManaged cuDeviceGetByPCIBusId cuDeviceGetPCIBusId
    cuIpcGetEventHandle cuIpcOpenEventHandle cuIpcGetMemHandle cuIpcOpenMemHandle cuIpcCloseMemHandle
    cuMemHostRegister cuMemHostUnregister cuMemcpy cuMemcpyPeer cuMemcpyHtoD cuMemcpyDtoH cuMemcpyDtoD cuMemcpy2D
    cuMemcpy2DUnaligned cuMemcpyAsync cuMemcpyPeerAsync cuMemcpyHtoDAsync cuMemcpyDtoHAsync cuMemcpyDtoDAsync
    cuMemcpy2DAsync cuMemsetD8 cuMemsetD16 cuMemsetD32 cuMemsetD2D8 cuMemsetD2D16 cuMemsetD2D32 cuMemsetD8Async
    cuMemsetD16Async cuMemsetD32Async cuMemsetD2D8Async cuMemsetD2D16Async cuMemsetD2D32Async cuMemAddressReserve
    cuMemAddressFree cuMemCreate cuMemRelease cuMemMap cuMemUnmap cuMemSetAccess cuMemGetAccess
    cuMemGetAllocationGranularity cuMemGetAllocationPropertiesFromHandle cuMemRetainAllocationHandle cuMemFreeAsync
    cuMemAllocAsync cuMemPoolTrimTo cuMemPoolSetAttribute cuMemPoolGetAttribute cuMemPoolSetAccess cuMemPoolGetAccess
    cuMemPoolCreate cuMemPoolDestroy cuMemGetDefaultMemPool cuMemGetMemPool cuMemSetMemPool cuMemAllocFromPoolAsync
    cuMemPoolExportPointer cuMemPoolImportPointer cuPointerGetAttribute cuMemPrefetchAsync cuMemAdvise
    cuMemPrefetchBatchAsync cuMemDiscardBatchAsync cuMemDiscardAndPrefetchBatchAsync cuMemRangeGetAttribute
    cuPointerSetAttribute cuStreamCreate cuStreamCreateWithPriority cuStreamGetPriority cuStreamGetDevice
    cuStreamGetFlags cuStreamGetId cuStreamGetCtx cuStreamWaitEvent cuStreamAddCallback cuStreamIsCapturing
    cuStreamAttachMemAsync cuStreamQuery cuStreamSynchronize cuStreamDestroy cuStreamCopyAttributes
    cuStreamGetAttribute cuStreamSetAttribute cuEventCreate cuEventRecord cuEventRecordWithFlags cuEventQuery
    cuEventSynchronize cuEventDestroy cuEventElapsedTime cuStreamWaitValue32 cuStreamWaitValue64 cuStreamWriteValue32
    cuStreamWriteValue64 cuStreamBatchMemOp cuFuncGetAttribute cuFuncSetAttribute cuFuncSetCacheConfig cuFuncGetModule
    cuFuncGetName cuFuncGetParamInfo cuFuncIsLoaded cuFuncLoad cuLaunchKernel cuLaunchKernelEx
    cuLaunchCooperativeKernel cuLaunchHostFunc cuOccupancyMaxActiveBlocksPerMultiprocessor
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags cuOccupancyAvailableDynamicSMemPerBlock
    cuOccupancyMaxPotentialClusterSize cuOccupancyMaxActiveClusters cuDeviceCanAccessPeer cuCtxEnablePeerAccess
    cuCtxDisablePeerAccess cuDeviceGetP2PAttribute cuDeviceGetP2PAtomicCapabilities`,
  excluded: {
    'Graphs and stream capture: Tutti launches on plain streams.': `
      cuStreamBeginCapture cuStreamBeginCaptureToGraph cuThreadExchangeStreamCaptureMode cuStreamEndCapture
      cuStreamGetCaptureInfo cuStreamUpdateCaptureDependencies cuGraphCreate cuGraphAddKernelNode
      cuGraphKernelNodeGetParams cuGraphKernelNodeSetParams cuGraphAddMemcpyNode cuGraphMemcpyNodeGetParams
      cuGraphMemcpyNodeSetParams cuGraphAddMemsetNode cuGraphMemsetNodeGetParams cuGraphMemsetNodeSetParams
      cuGraphAddHostNode cuGraphHostNodeGetParams cuGraphHostNodeSetParams cuGraphAddChildGraphNode
      cuGraphChildGraphNodeGetGraph cuGraphAddEmptyNode cuGraphAddEventRecordNode cuGraphEventRecordNodeGetEvent
      cuGraphEventRecordNodeSetEvent cuGraphAddEventWaitNode cuGraphEventWaitNodeGetEvent cuGraphEventWaitNodeSetEvent
      cuGraphAddExternalSemaphoresSignalNode cuGraphExternalSemaphoresSignalNodeGetParams
      cuGraphExternalSemaphoresSignalNodeSetParams cuGraphAddExternalSemaphoresWaitNode
      cuGraphExternalSemaphoresWaitNodeGetParams cuGraphExternalSemaphoresWaitNodeSetParams cuGraphAddBatchMemOpNode
      cuGraphBatchMemOpNodeGetParams cuGraphBatchMemOpNodeSetParams cuGraphExecBatchMemOpNodeSetParams
      cuGraphAddMemAllocNode cuGraphMemAllocNodeGetParams cuGraphAddMemFreeNode cuGraphMemFreeNodeGetParams
      cuDeviceGraphMemTrim cuDeviceGetGraphMemAttribute cuDeviceSetGraphMemAttribute cuGraphClone
      cuGraphNodeFindInClone cuGraphNodeGetType cuGraphGetNodes cuGraphGetRootNodes cuGraphGetEdges
      cuGraphNodeGetDependencies cuGraphNodeGetDependentNodes cuGraphAddDependencies cuGraphRemoveDependencies
      cuGraphDestroyNode cuGraphInstantiate cuGraphInstantiateWithParams cuGraphExecGetFlags
      cuGraphExecKernelNodeSetParams cuGraphExecMemcpyNodeSetParams cuGraphExecMemsetNodeSetParams
      cuGraphExecHostNodeSetParams cuGraphExecChildGraphNodeSetParams cuGraphExecEventRecordNodeSetEvent
      cuGraphExecEventWaitNodeSetEvent cuGraphExecExternalSemaphoresSignalNodeSetParams
      cuGraphExecExternalSemaphoresWaitNodeSetParams cuGraphNodeSetEnabled cuGraphNodeGetEnabled cuGraphUpload
      cuGraphLaunch cuGraphExecDestroy cuGraphDestroy cuGraphExecUpdate cuGraphKernelNodeCopyAttributes
      cuGraphKernelNodeGetAttribute cuGraphKernelNodeSetAttribute cuGraphDebugDotPrint cuUserObjectCreate
      cuUserObjectRetain cuUserObjectRelease cuGraphRetainUserObject cuGraphReleaseUserObject cuGraphAddNode
      cuGraphNodeSetParams cuGraphExecNodeSetParams cuGraphConditionalHandleCreate`,
    "Arrays, textures, surfaces and tensor maps: a collective's data is linear.": `
      cuDeviceGetTexture1DLinearMaxWidth cuMemcpyDtoA cuMemcpyAtoD cuMemcpyHtoA cuMemcpyAtoH cuMemcpyAtoA cuMemcpy3D
      cuMemcpy3DPeer cuMemcpyHtoAAsync cuMemcpyAtoHAsync cuMemcpy3DAsync cuMemcpy3DPeerAsync cuMemcpy3DBatchAsync
      cuArrayCreate cuArrayGetDescriptor cuArrayGetSparseProperties cuMipmappedArrayGetSparseProperties
      cuArrayGetMemoryRequirements cuMipmappedArrayGetMemoryRequirements cuArrayGetPlane cuArrayDestroy
      cuArray3DCreate cuArray3DGetDescriptor cuMipmappedArrayCreate cuMipmappedArrayGetLevel cuMipmappedArrayDestroy
      cuMemMapArrayAsync cuExternalMemoryGetMappedMipmappedArray cuTexObjectCreate cuTexObjectDestroy
      cuTexObjectGetResourceDesc cuTexObjectGetTextureDesc cuTexObjectGetResourceViewDesc cuSurfObjectCreate
      cuSurfObjectDestroy cuSurfObjectGetResourceDesc cuTensorMapEncodeTiled cuTensorMapEncodeIm2col
      cuTensorMapEncodeIm2colWide cuTensorMapReplaceAddress cuGraphicsSubResourceGetMappedArray
      cuGraphicsResourceGetMappedMipmappedArray`,
    'Sharing with graphics and other APIs.': `
      cuDeviceGetNvSciSyncAttributes cuImportExternalMemory cuExternalMemoryGetMappedBuffer cuDestroyExternalMemory
      cuImportExternalSemaphore cuSignalExternalSemaphoresAsync cuWaitExternalSemaphoresAsync
      cuDestroyExternalSemaphore cuGraphicsUnregisterResource cuGraphicsResourceGetMappedPointer
      cuGraphicsResourceSetMapFlags cuGraphicsMapResources cuGraphicsUnmapResources`,
    'Tools for debugging and checkpoints.': `
      cuCoredumpGetAttribute cuCoredumpGetAttributeGlobal cuCoredumpSetAttribute cuCoredumpSetAttributeGlobal
      cuLogsRegisterCallback cuLogsUnregisterCallback cuLogsCurrent cuLogsDumpToFile cuLogsDumpToMemory
      cuCheckpointProcessGetRestoreThreadId cuCheckpointProcessGetState cuCheckpointProcessLock
      cuCheckpointProcessCheckpoint cuCheckpointProcessRestore cuCheckpointProcessUnlock`,
    'Green contexts and multicast objects.': `
      cuMulticastCreate cuMulticastAddDevice cuMulticastBindMem cuMulticastBindAddr cuMulticastUnbind
      cuMulticastGetGranularity cuStreamGetCtx_v2 cuGreenCtxCreate cuGreenCtxDestroy cuCtxFromGreenCtx
      cuDeviceGetDevResource cuCtxGetDevResource cuGreenCtxGetDevResource cuDevSmResourceSplitByCount
      cuDevResourceGenerateDesc cuGreenCtxRecordEvent cuGreenCtxWaitEvent cuStreamGetGreenCtx cuGreenCtxStreamCreate
      cuGreenCtxGetId`,
    'Run-time linking and libraries: modules load the kernels.': `
      cuLinkCreate cuLinkAddData cuLinkAddFile cuLinkComplete cuLinkDestroy cuLibraryLoadData cuLibraryLoadFromFile
      cuLibraryUnload cuLibraryGetKernel cuLibraryGetKernelCount cuLibraryEnumerateKernels cuLibraryGetModule
      cuKernelGetFunction cuKernelGetLibrary cuLibraryGetGlobal cuLibraryGetManaged cuLibraryGetUnifiedFunction
      cuKernelGetAttribute cuKernelSetAttribute cuKernelSetCacheConfig cuKernelGetName cuKernelGetParamInfo`,
    'It hands out raw entry points.': `
      cuGetProcAddress cuGetExportTable`,
    'Its pointers change meaning with another argument, which no annotation describes.': `
      cuMemcpyBatchAsync cuMemGetHandleForAddressRange cuMemBatchDecompressAsync cuMemExportToShareableHandle
      cuMemImportFromShareableHandle cuMemPoolExportToShareableHandle cuMemPoolImportFromShareableHandle
      cuMemRangeGetAttributes cuPointerGetAttributes`,
    'It needs a callback that answers from inside the library, or that outlives any handle.': `
      cuDeviceRegisterAsyncNotification cuDeviceUnregisterAsyncNotification cuOccupancyMaxPotentialBlockSize
      cuOccupancyMaxPotentialBlockSizeWithFlags`,
  },
};
