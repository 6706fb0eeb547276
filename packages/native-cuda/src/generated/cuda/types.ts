// Generated from cuda.h by `npm run codegen`. Do not edit.
import type { Handle } from '@tutti/native-runtime';

export type CUarray = Handle<'CUarray'>;
export type CUcontext = Handle<'CUcontext'>;
export type CUevent = Handle<'CUevent'>;
export type CUfunction = Handle<'CUfunction'>;
export type CUgraphDeviceNode = Handle<'CUgraphDeviceNode'>;
export type CUhostMemory = Handle<'CUhostMemory'>;
export type CUmemoryPool = Handle<'CUmemoryPool'>;
export type CUmodule = Handle<'CUmodule'>;
export type CUstream = Handle<'CUstream'>;
export type CUaccessProperty = 0 | 1 | 2;
export type CUatomicOperation = 0 | 1 | 3 | 4 | 5 | 6 | 7 | 8 | 9 | 10 | 11;
export type CUclusterSchedulingPolicy = 0 | 1 | 2;
export type CUdevice_P2PAttribute = 1 | 2 | 3 | 4 | 5;
export type CUdevice_attribute =
  | 1
  | 2
  | 3
  | 4
  | 5
  | 6
  | 7
  | 8
  | 9
  | 10
  | 11
  | 12
  | 13
  | 14
  | 15
  | 16
  | 17
  | 18
  | 19
  | 20
  | 21
  | 22
  | 23
  | 24
  | 25
  | 26
  | 27
  | 28
  | 29
  | 30
  | 31
  | 32
  | 33
  | 34
  | 35
  | 36
  | 37
  | 38
  | 39
  | 40
  | 41
  | 42
  | 43
  | 44
  | 45
  | 46
  | 47
  | 48
  | 49
  | 50
  | 51
  | 52
  | 53
  | 54
  | 55
  | 56
  | 57
  | 58
  | 59
  | 60
  | 61
  | 62
  | 63
  | 64
  | 65
  | 66
  | 67
  | 68
  | 69
  | 70
  | 71
  | 72
  | 73
  | 74
  | 75
  | 76
  | 77
  | 78
  | 79
  | 80
  | 81
  | 82
  | 83
  | 84
  | 85
  | 86
  | 87
  | 88
  | 89
  | 90
  | 91
  | 92
  | 93
  | 94
  | 95
  | 96
  | 97
  | 98
  | 99
  | 100
  | 101
  | 102
  | 103
  | 104
  | 105
  | 106
  | 107
  | 108
  | 109
  | 110
  | 111
  | 112
  | 113
  | 114
  | 115
  | 116
  | 117
  | 118
  | 119
  | 120
  | 121
  | 122
  | 123
  | 124
  | 125
  | 126
  | 127
  | 128
  | 129
  | 130
  | 131
  | 132
  | 133
  | 134
  | 135
  | 136
  | 137
  | 138
  | 139
  | 140
  | 141
  | 142
  | 143
  | 144
  | 145
  | 146
  | 147;
export type CUexecAffinityType = 0;
export type CUflushGPUDirectRDMAWritesScope = 100 | 200;
export type CUflushGPUDirectRDMAWritesTarget = 0;
export type CUfunc_cache = 0 | 1 | 2 | 3;
export type CUfunctionLoadingState = 0 | 1;
export type CUfunction_attribute = 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 | 10 | 11 | 12 | 13 | 14 | 15;
export type CUlaunchAttributeID = 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 | 10 | 11 | 12 | 13 | 14 | 16;
export type CUlaunchMemSyncDomain = 0 | 1;
export type CUlimit = 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9;
export type CUmemAccess_flags = 0 | 1 | 3;
export type CUmemAllocationGranularity_flags = 0 | 1;
export type CUmemAllocationType = 0 | 1 | 2;
export type CUmemLocationType = 0 | 1 | 2 | 3 | 4;
export type CUmemPool_attribute = 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8;
export type CUmem_advise = 1 | 2 | 3 | 4 | 5 | 6;
export type CUmem_range_attribute = 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8;
export type CUmemorytype = 1 | 2 | 3 | 4;
export type CUmoduleLoadingMode = 1 | 2;
export type CUpointer_attribute =
  1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 | 10 | 11 | 12 | 13 | 14 | 15 | 16 | 17 | 18 | 19 | 20 | 21;
export type CUresult =
  | 0
  | 1
  | 2
  | 3
  | 4
  | 5
  | 6
  | 7
  | 8
  | 34
  | 36
  | 46
  | 100
  | 101
  | 102
  | 200
  | 201
  | 202
  | 205
  | 206
  | 207
  | 208
  | 209
  | 210
  | 211
  | 212
  | 213
  | 214
  | 215
  | 216
  | 217
  | 218
  | 219
  | 220
  | 221
  | 222
  | 223
  | 224
  | 225
  | 226
  | 300
  | 301
  | 302
  | 303
  | 304
  | 400
  | 401
  | 402
  | 500
  | 600
  | 700
  | 701
  | 702
  | 703
  | 704
  | 705
  | 708
  | 709
  | 710
  | 711
  | 712
  | 713
  | 714
  | 715
  | 716
  | 717
  | 718
  | 719
  | 720
  | 721
  | 800
  | 801
  | 802
  | 803
  | 804
  | 805
  | 806
  | 807
  | 808
  | 809
  | 810
  | 811
  | 812
  | 900
  | 901
  | 902
  | 903
  | 904
  | 905
  | 906
  | 907
  | 908
  | 909
  | 910
  | 911
  | 912
  | 913
  | 914
  | 915
  | 916
  | 999;
export type CUstreamCaptureStatus = 0 | 1 | 2;
export type CUsynchronizationPolicy = 1 | 2 | 3 | 4;
export type CUstreamCallback = (hStream: CUstream | null, status: CUresult) => void;
export type CUhostFn = () => void;

export interface CUuuid {
  readonly bytes?: Uint8Array;
}

export interface CUctxCreateParams {
  readonly execAffinityParams?: ReadonlyArray<CUexecAffinityParam>;
}

export interface CUexecAffinityParam {
  readonly type?: CUexecAffinityType;
  readonly param?: CUexecAffinityParam_param;
}

export interface CUexecAffinityParam_param {
  readonly smCount?: CUexecAffinitySmCount;
}

export interface CUexecAffinitySmCount {
  readonly val?: number;
}

export interface CUipcEventHandle {
  readonly reserved?: Uint8Array;
}

export interface CUipcMemHandle {
  readonly reserved?: Uint8Array;
}

export interface CUDA_MEMCPY2D {
  readonly srcXInBytes?: number | bigint;
  readonly srcY?: number | bigint;
  readonly srcMemoryType?: CUmemorytype;
  readonly srcHost?: number | bigint;
  readonly srcDevice?: number | bigint;
  readonly srcArray?: CUarray;
  readonly srcPitch?: number | bigint;
  readonly dstXInBytes?: number | bigint;
  readonly dstY?: number | bigint;
  readonly dstMemoryType?: CUmemorytype;
  readonly dstHost?: number | bigint;
  readonly dstDevice?: number | bigint;
  readonly dstArray?: CUarray;
  readonly dstPitch?: number | bigint;
  readonly WidthInBytes?: number | bigint;
  readonly Height?: number | bigint;
}

export interface CUmemAllocationProp {
  readonly type?: CUmemAllocationType;
  readonly requestedHandleTypes?: number;
  readonly location?: CUmemLocation;
  readonly allocFlags?: CUmemAllocationProp_allocFlags;
}

export interface CUmemLocation {
  readonly type?: CUmemLocationType;
  readonly id?: number;
}

export interface CUmemAllocationProp_allocFlags {
  readonly compressionType?: number;
  readonly gpuDirectRDMACapable?: number;
  readonly usage?: number;
}

export interface CUmemAccessDesc {
  readonly location?: CUmemLocation;
  readonly flags?: CUmemAccess_flags;
}

export interface CUmemPoolProps {
  readonly allocType?: CUmemAllocationType;
  readonly handleTypes?: number;
  readonly location?: CUmemLocation;
  readonly maxSize?: number | bigint;
  readonly usage?: number;
}

export interface CUmemPoolPtrExportData {
  readonly reserved?: Uint8Array;
}

export interface CUlaunchAttributeValue {
  readonly accessPolicyWindow?: CUaccessPolicyWindow;
  readonly cooperative?: number;
  readonly syncPolicy?: CUsynchronizationPolicy;
  readonly clusterDim?: CUlaunchAttributeValue_clusterDim;
  readonly clusterSchedulingPolicyPreference?: CUclusterSchedulingPolicy;
  readonly programmaticStreamSerializationAllowed?: number;
  readonly programmaticEvent?: CUlaunchAttributeValue_programmaticEvent;
  readonly launchCompletionEvent?: CUlaunchAttributeValue_launchCompletionEvent;
  readonly priority?: number;
  readonly memSyncDomainMap?: CUlaunchMemSyncDomainMap;
  readonly memSyncDomain?: CUlaunchMemSyncDomain;
  readonly preferredClusterDim?: CUlaunchAttributeValue_preferredClusterDim;
  readonly deviceUpdatableKernelNode?: CUlaunchAttributeValue_deviceUpdatableKernelNode;
  readonly sharedMemCarveout?: number;
  readonly nvlinkUtilCentricScheduling?: number;
}

export interface CUaccessPolicyWindow {
  readonly num_bytes?: number | bigint;
  readonly hitRatio?: number;
  readonly hitProp?: CUaccessProperty;
  readonly missProp?: CUaccessProperty;
}

export interface CUlaunchAttributeValue_clusterDim {
  readonly x?: number;
  readonly y?: number;
  readonly z?: number;
}

export interface CUlaunchAttributeValue_programmaticEvent {
  readonly event?: CUevent;
  readonly flags?: number;
  readonly triggerAtBlockStart?: number;
}

export interface CUlaunchAttributeValue_launchCompletionEvent {
  readonly event?: CUevent;
  readonly flags?: number;
}

export interface CUlaunchMemSyncDomainMap {
  readonly default_?: number;
  readonly remote?: number;
}

export interface CUlaunchAttributeValue_preferredClusterDim {
  readonly x?: number;
  readonly y?: number;
  readonly z?: number;
}

export interface CUlaunchAttributeValue_deviceUpdatableKernelNode {
  readonly deviceUpdatable?: number;
  readonly devNode?: CUgraphDeviceNode;
}

export interface CUstreamBatchMemOpParams {
  readonly operation?: number;
  readonly waitValue?: CUstreamMemOpWaitValueParams_st;
  readonly writeValue?: CUstreamMemOpWriteValueParams_st;
  readonly flushRemoteWrites?: CUstreamMemOpFlushRemoteWritesParams_st;
  readonly memoryBarrier?: CUstreamMemOpMemoryBarrierParams_st;
}

export interface CUstreamMemOpWaitValueParams_st {
  readonly operation?: number;
  readonly address?: number | bigint;
  readonly value?: number;
  readonly value64?: number | bigint;
  readonly flags?: number;
  readonly alias?: number | bigint;
}

export interface CUstreamMemOpWriteValueParams_st {
  readonly operation?: number;
  readonly address?: number | bigint;
  readonly value?: number;
  readonly value64?: number | bigint;
  readonly flags?: number;
  readonly alias?: number | bigint;
}

export interface CUstreamMemOpFlushRemoteWritesParams_st {
  readonly operation?: number;
  readonly flags?: number;
}

export interface CUstreamMemOpMemoryBarrierParams_st {
  readonly operation?: number;
  readonly flags?: number;
}

export interface CUlaunchConfig {
  readonly gridDimX?: number;
  readonly gridDimY?: number;
  readonly gridDimZ?: number;
  readonly blockDimX?: number;
  readonly blockDimY?: number;
  readonly blockDimZ?: number;
  readonly sharedMemBytes?: number;
  readonly hStream?: CUstream | null;
  readonly attrs?: ReadonlyArray<CUlaunchAttribute>;
}

export interface CUlaunchAttribute {
  readonly id?: CUlaunchAttributeID;
  readonly value?: CUlaunchAttributeValue;
}

export interface CUuuid_result {
  readonly bytes: Uint8Array;
}

export interface CUexecAffinityParam_result {
  readonly type: CUexecAffinityType;
  readonly param: CUexecAffinityParam_param_result;
}

export interface CUipcEventHandle_result {
  readonly reserved: Uint8Array;
}

export interface CUipcMemHandle_result {
  readonly reserved: Uint8Array;
}

export interface CUmemAllocationProp_result {
  readonly type: CUmemAllocationType;
  readonly requestedHandleTypes: number;
  readonly location: CUmemLocation_result;
  readonly allocFlags: CUmemAllocationProp_allocFlags_result;
}

export interface CUmemPoolPtrExportData_result {
  readonly reserved: Uint8Array;
}

export interface CUlaunchAttributeValue_result {
  readonly accessPolicyWindow?: CUaccessPolicyWindow_result;
  readonly cooperative?: number;
  readonly syncPolicy?: CUsynchronizationPolicy;
  readonly clusterDim?: CUlaunchAttributeValue_clusterDim_result;
  readonly clusterSchedulingPolicyPreference?: CUclusterSchedulingPolicy;
  readonly programmaticStreamSerializationAllowed?: number;
  readonly programmaticEvent?: CUlaunchAttributeValue_programmaticEvent_result;
  readonly launchCompletionEvent?: CUlaunchAttributeValue_launchCompletionEvent_result;
  readonly priority?: number;
  readonly memSyncDomainMap?: CUlaunchMemSyncDomainMap_result;
  readonly memSyncDomain?: CUlaunchMemSyncDomain;
  readonly preferredClusterDim?: CUlaunchAttributeValue_preferredClusterDim_result;
  readonly deviceUpdatableKernelNode?: CUlaunchAttributeValue_deviceUpdatableKernelNode_result;
  readonly sharedMemCarveout?: number;
  readonly nvlinkUtilCentricScheduling?: number;
}

export interface CUexecAffinityParam_param_result {
  readonly smCount?: CUexecAffinitySmCount_result;
}

export interface CUmemLocation_result {
  readonly type: CUmemLocationType;
  readonly id: number;
}

export interface CUmemAllocationProp_allocFlags_result {
  readonly compressionType: number;
  readonly gpuDirectRDMACapable: number;
  readonly usage: number;
}

export interface CUaccessPolicyWindow_result {
  readonly num_bytes: bigint;
  readonly hitRatio: number;
  readonly hitProp: CUaccessProperty;
  readonly missProp: CUaccessProperty;
}

export interface CUlaunchAttributeValue_clusterDim_result {
  readonly x: number;
  readonly y: number;
  readonly z: number;
}

export interface CUlaunchAttributeValue_programmaticEvent_result {
  readonly event: CUevent;
  readonly flags: number;
  readonly triggerAtBlockStart: number;
}

export interface CUlaunchAttributeValue_launchCompletionEvent_result {
  readonly event: CUevent;
  readonly flags: number;
}

export interface CUlaunchMemSyncDomainMap_result {
  readonly default_: number;
  readonly remote: number;
}

export interface CUlaunchAttributeValue_preferredClusterDim_result {
  readonly x: number;
  readonly y: number;
  readonly z: number;
}

export interface CUlaunchAttributeValue_deviceUpdatableKernelNode_result {
  readonly deviceUpdatable: number;
  readonly devNode: CUgraphDeviceNode;
}

export interface CUexecAffinitySmCount_result {
  readonly val: number;
}

export interface CudaFunctions {
  readonly cuGetErrorString: (error: CUresult) => string;
  readonly cuGetErrorName: (error: CUresult) => string;
  readonly cuInit: (Flags: number) => CUresult;
  readonly cuDriverGetVersion: () => number;
  readonly cuDeviceGet: (ordinal: number) => number;
  readonly cuDeviceGetCount: () => number;
  readonly cuDeviceGetName: (dev: number) => string;
  /** Calls `cuDeviceGetUuid_v2`. */
  readonly cuDeviceGetUuid: (dev: number) => CUuuid_result;
  readonly cuDeviceGetLuid: (luid: ArrayBufferView, dev: number) => number;
  /** Calls `cuDeviceTotalMem_v2`. */
  readonly cuDeviceTotalMem: (dev: number) => bigint;
  readonly cuDeviceGetAttribute: (attrib: CUdevice_attribute, dev: number) => number;
  readonly cuDeviceGetHostAtomicCapabilities: (
    operations: ReadonlyArray<CUatomicOperation>,
    dev: number,
  ) => Array<number>;
  readonly cuDeviceSetMemPool: (dev: number, pool: CUmemoryPool) => CUresult;
  readonly cuDeviceGetMemPool: (dev: number) => CUmemoryPool;
  readonly cuDeviceGetDefaultMemPool: (dev: number) => CUmemoryPool;
  readonly cuDeviceGetExecAffinitySupport: (type: CUexecAffinityType, dev: number) => number;
  readonly cuFlushGPUDirectRDMAWrites: (
    target: CUflushGPUDirectRDMAWritesTarget,
    scope: CUflushGPUDirectRDMAWritesScope,
  ) => CUresult;
  readonly cuDevicePrimaryCtxRetain: (dev: number) => CUcontext;
  /** Calls `cuDevicePrimaryCtxRelease_v2`. */
  readonly cuDevicePrimaryCtxRelease: (dev: number) => CUresult;
  /** Calls `cuDevicePrimaryCtxSetFlags_v2`. */
  readonly cuDevicePrimaryCtxSetFlags: (dev: number, flags: number) => CUresult;
  readonly cuDevicePrimaryCtxGetState: (dev: number) => { flags: number; active: number };
  /** Calls `cuDevicePrimaryCtxReset_v2`. */
  readonly cuDevicePrimaryCtxReset: (dev: number) => CUresult;
  /** Calls `cuCtxCreate_v4`. */
  readonly cuCtxCreate: (ctxCreateParams: CUctxCreateParams | null, flags: number, dev: number) => CUcontext;
  /** Calls `cuCtxDestroy_v2`. */
  readonly cuCtxDestroy: (ctx: CUcontext) => CUresult;
  /** Calls `cuCtxPushCurrent_v2`. */
  readonly cuCtxPushCurrent: (ctx: CUcontext) => CUresult;
  /** Calls `cuCtxPopCurrent_v2`. */
  readonly cuCtxPopCurrent: () => CUcontext | null;
  readonly cuCtxSetCurrent: (ctx?: CUcontext | null) => CUresult;
  readonly cuCtxGetCurrent: () => CUcontext | null;
  readonly cuCtxGetDevice: () => number;
  readonly cuCtxGetDevice_v2: (ctx: CUcontext) => number;
  readonly cuCtxGetFlags: () => number;
  readonly cuCtxSetFlags: (flags: number) => CUresult;
  readonly cuCtxGetId: (ctx: CUcontext) => bigint;
  readonly cuCtxSynchronize: () => CUresult;
  readonly cuCtxSynchronize_v2: (ctx: CUcontext) => CUresult;
  readonly cuCtxSetLimit: (limit: CUlimit, value: number | bigint) => CUresult;
  readonly cuCtxGetLimit: (limit: CUlimit) => bigint;
  readonly cuCtxGetCacheConfig: () => CUfunc_cache;
  readonly cuCtxSetCacheConfig: (config: CUfunc_cache) => CUresult;
  readonly cuCtxGetApiVersion: (ctx: CUcontext) => number;
  readonly cuCtxGetStreamPriorityRange: () => { leastPriority: number; greatestPriority: number };
  readonly cuCtxResetPersistingL2Cache: () => CUresult;
  readonly cuCtxGetExecAffinity: (type: CUexecAffinityType) => CUexecAffinityParam_result;
  readonly cuCtxRecordEvent: (hCtx: CUcontext, hEvent: CUevent) => CUresult;
  readonly cuCtxWaitEvent: (hCtx: CUcontext, hEvent: CUevent) => CUresult;
  readonly cuModuleLoad: (fname: string) => CUmodule;
  readonly cuModuleLoadData: (image: ArrayBufferView) => CUmodule;
  readonly cuModuleLoadDataEx: (image: ArrayBufferView) => CUmodule;
  readonly cuModuleLoadFatBinary: (fatCubin: ArrayBufferView) => CUmodule;
  readonly cuModuleUnload: (hmod: CUmodule) => CUresult;
  readonly cuModuleGetLoadingMode: () => CUmoduleLoadingMode;
  readonly cuModuleGetFunction: (hmod: CUmodule, name: string) => CUfunction;
  readonly cuModuleGetFunctionCount: (mod: CUmodule) => number;
  readonly cuModuleEnumerateFunctions: (numFunctions: number, mod: CUmodule) => Array<CUfunction>;
  /** Calls `cuModuleGetGlobal_v2`. */
  readonly cuModuleGetGlobal: (hmod: CUmodule, name: string) => { dptr: bigint; bytes: bigint };
  /** Calls `cuMemGetInfo_v2`. */
  readonly cuMemGetInfo: () => { free: bigint; total: bigint };
  /** Calls `cuMemAlloc_v2`. */
  readonly cuMemAlloc: (bytesize: number | bigint) => bigint;
  /** Calls `cuMemAllocPitch_v2`. */
  readonly cuMemAllocPitch: (
    WidthInBytes: number | bigint,
    Height: number | bigint,
    ElementSizeBytes: number,
  ) => { dptr: bigint; pPitch: bigint };
  /** Calls `cuMemFree_v2`. */
  readonly cuMemFree: (dptr: number | bigint) => CUresult;
  /** Calls `cuMemGetAddressRange_v2`. */
  readonly cuMemGetAddressRange: (dptr: number | bigint) => { pbase: bigint; psize: bigint };
  /** Calls `cuMemAllocHost_v2`. */
  readonly cuMemAllocHost: (bytesize: number | bigint) => CUhostMemory;
  readonly cuMemFreeHost: (p: CUhostMemory) => CUresult;
  readonly cuMemHostAlloc: (bytesize: number | bigint, Flags: number) => CUhostMemory;
  /** Calls `cuMemHostGetDevicePointer_v2`. */
  readonly cuMemHostGetDevicePointer: (p: ArrayBufferView | number | bigint, Flags: number) => bigint;
  readonly cuMemHostGetFlags: (p: ArrayBufferView | number | bigint) => number;
  readonly cuMemAllocManaged: (bytesize: number | bigint, flags: number) => bigint;
  readonly cuDeviceGetByPCIBusId: (pciBusId: string) => number;
  readonly cuDeviceGetPCIBusId: (dev: number) => string;
  readonly cuIpcGetEventHandle: (event: CUevent) => CUipcEventHandle_result;
  readonly cuIpcOpenEventHandle: (handle: CUipcEventHandle) => CUevent;
  readonly cuIpcGetMemHandle: (dptr: number | bigint) => CUipcMemHandle_result;
  /** Calls `cuIpcOpenMemHandle_v2`. */
  readonly cuIpcOpenMemHandle: (handle: CUipcMemHandle, Flags: number) => bigint;
  readonly cuIpcCloseMemHandle: (dptr: number | bigint) => CUresult;
  /** Calls `cuMemHostRegister_v2`. */
  readonly cuMemHostRegister: (
    p: ArrayBufferView | number | bigint,
    bytesize: number | bigint,
    Flags: number,
  ) => CUresult;
  readonly cuMemHostUnregister: (p: ArrayBufferView | number | bigint) => CUresult;
  readonly cuMemcpy: (dst: number | bigint, src: number | bigint, ByteCount: number | bigint) => CUresult;
  readonly cuMemcpyPeer: (
    dstDevice: number | bigint,
    dstContext: CUcontext,
    srcDevice: number | bigint,
    srcContext: CUcontext,
    ByteCount: number | bigint,
  ) => CUresult;
  /** Calls `cuMemcpyHtoD_v2`. */
  readonly cuMemcpyHtoD: (
    dstDevice: number | bigint,
    srcHost: ArrayBufferView | number | bigint,
    ByteCount: number | bigint,
  ) => CUresult;
  /** Calls `cuMemcpyDtoH_v2`. */
  readonly cuMemcpyDtoH: (
    dstHost: ArrayBufferView | number | bigint,
    srcDevice: number | bigint,
    ByteCount: number | bigint,
  ) => CUresult;
  /** Calls `cuMemcpyDtoD_v2`. */
  readonly cuMemcpyDtoD: (
    dstDevice: number | bigint,
    srcDevice: number | bigint,
    ByteCount: number | bigint,
  ) => CUresult;
  /** Calls `cuMemcpy2D_v2`. */
  readonly cuMemcpy2D: (pCopy?: CUDA_MEMCPY2D) => CUresult;
  /** Calls `cuMemcpy2DUnaligned_v2`. */
  readonly cuMemcpy2DUnaligned: (pCopy?: CUDA_MEMCPY2D) => CUresult;
  readonly cuMemcpyAsync: (
    dst: number | bigint,
    src: number | bigint,
    ByteCount: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  readonly cuMemcpyPeerAsync: (
    dstDevice: number | bigint,
    dstContext: CUcontext,
    srcDevice: number | bigint,
    srcContext: CUcontext,
    ByteCount: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  /** Calls `cuMemcpyHtoDAsync_v2`. */
  readonly cuMemcpyHtoDAsync: (
    dstDevice: number | bigint,
    srcHost: ArrayBufferView | number | bigint,
    ByteCount: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  /** Calls `cuMemcpyDtoHAsync_v2`. */
  readonly cuMemcpyDtoHAsync: (
    dstHost: ArrayBufferView | number | bigint,
    srcDevice: number | bigint,
    ByteCount: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  /** Calls `cuMemcpyDtoDAsync_v2`. */
  readonly cuMemcpyDtoDAsync: (
    dstDevice: number | bigint,
    srcDevice: number | bigint,
    ByteCount: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  /** Calls `cuMemcpy2DAsync_v2`. */
  readonly cuMemcpy2DAsync: (pCopy?: CUDA_MEMCPY2D, hStream?: CUstream | null) => CUresult;
  /** Calls `cuMemsetD8_v2`. */
  readonly cuMemsetD8: (dstDevice: number | bigint, uc: number, N: number | bigint) => CUresult;
  /** Calls `cuMemsetD16_v2`. */
  readonly cuMemsetD16: (dstDevice: number | bigint, us: number, N: number | bigint) => CUresult;
  /** Calls `cuMemsetD32_v2`. */
  readonly cuMemsetD32: (dstDevice: number | bigint, ui: number, N: number | bigint) => CUresult;
  /** Calls `cuMemsetD2D8_v2`. */
  readonly cuMemsetD2D8: (
    dstDevice: number | bigint,
    dstPitch: number | bigint,
    uc: number,
    Width: number | bigint,
    Height: number | bigint,
  ) => CUresult;
  /** Calls `cuMemsetD2D16_v2`. */
  readonly cuMemsetD2D16: (
    dstDevice: number | bigint,
    dstPitch: number | bigint,
    us: number,
    Width: number | bigint,
    Height: number | bigint,
  ) => CUresult;
  /** Calls `cuMemsetD2D32_v2`. */
  readonly cuMemsetD2D32: (
    dstDevice: number | bigint,
    dstPitch: number | bigint,
    ui: number,
    Width: number | bigint,
    Height: number | bigint,
  ) => CUresult;
  readonly cuMemsetD8Async: (
    dstDevice: number | bigint,
    uc: number,
    N: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  readonly cuMemsetD16Async: (
    dstDevice: number | bigint,
    us: number,
    N: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  readonly cuMemsetD32Async: (
    dstDevice: number | bigint,
    ui: number,
    N: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  readonly cuMemsetD2D8Async: (
    dstDevice: number | bigint,
    dstPitch: number | bigint,
    uc: number,
    Width: number | bigint,
    Height: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  readonly cuMemsetD2D16Async: (
    dstDevice: number | bigint,
    dstPitch: number | bigint,
    us: number,
    Width: number | bigint,
    Height: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  readonly cuMemsetD2D32Async: (
    dstDevice: number | bigint,
    dstPitch: number | bigint,
    ui: number,
    Width: number | bigint,
    Height: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  readonly cuMemAddressReserve: (
    size: number | bigint,
    alignment: number | bigint,
    addr: number | bigint,
    flags: number | bigint,
  ) => bigint;
  readonly cuMemAddressFree: (ptr: number | bigint, size: number | bigint) => CUresult;
  readonly cuMemCreate: (size: number | bigint, prop: CUmemAllocationProp, flags: number | bigint) => bigint;
  readonly cuMemRelease: (handle: number | bigint) => CUresult;
  readonly cuMemMap: (
    ptr: number | bigint,
    size: number | bigint,
    offset: number | bigint,
    handle: number | bigint,
    flags: number | bigint,
  ) => CUresult;
  readonly cuMemUnmap: (ptr: number | bigint, size: number | bigint) => CUresult;
  readonly cuMemSetAccess: (
    ptr: number | bigint,
    size: number | bigint,
    desc: ReadonlyArray<CUmemAccessDesc>,
  ) => CUresult;
  readonly cuMemGetAccess: (location: CUmemLocation, ptr: number | bigint) => bigint;
  readonly cuMemGetAllocationGranularity: (
    prop: CUmemAllocationProp,
    option: CUmemAllocationGranularity_flags,
  ) => bigint;
  readonly cuMemGetAllocationPropertiesFromHandle: (handle: number | bigint) => CUmemAllocationProp_result;
  readonly cuMemRetainAllocationHandle: (addr: number | bigint) => bigint;
  readonly cuMemFreeAsync: (dptr: number | bigint, hStream?: CUstream | null) => CUresult;
  readonly cuMemAllocAsync: (bytesize: number | bigint, hStream?: CUstream | null) => bigint;
  readonly cuMemPoolTrimTo: (pool: CUmemoryPool, minBytesToKeep: number | bigint) => CUresult;
  readonly cuMemPoolSetAttribute: (pool: CUmemoryPool, attr: CUmemPool_attribute, value: ArrayBufferView) => CUresult;
  readonly cuMemPoolGetAttribute: (pool: CUmemoryPool, attr: CUmemPool_attribute, value: ArrayBufferView) => CUresult;
  readonly cuMemPoolSetAccess: (pool: CUmemoryPool, map: ReadonlyArray<CUmemAccessDesc>) => CUresult;
  readonly cuMemPoolGetAccess: (memPool: CUmemoryPool, location?: CUmemLocation) => CUmemAccess_flags;
  readonly cuMemPoolCreate: (poolProps?: CUmemPoolProps) => CUmemoryPool;
  readonly cuMemPoolDestroy: (pool: CUmemoryPool) => CUresult;
  readonly cuMemGetDefaultMemPool: (location: CUmemLocation, type: CUmemAllocationType) => CUmemoryPool;
  readonly cuMemGetMemPool: (location: CUmemLocation, type: CUmemAllocationType) => CUmemoryPool;
  readonly cuMemSetMemPool: (location: CUmemLocation, type: CUmemAllocationType, pool: CUmemoryPool) => CUresult;
  readonly cuMemAllocFromPoolAsync: (
    bytesize: number | bigint,
    pool: CUmemoryPool,
    hStream?: CUstream | null,
  ) => bigint;
  readonly cuMemPoolExportPointer: (ptr: number | bigint) => CUmemPoolPtrExportData_result;
  readonly cuMemPoolImportPointer: (pool: CUmemoryPool, shareData?: CUmemPoolPtrExportData) => bigint;
  readonly cuPointerGetAttribute: (
    data: ArrayBufferView,
    attribute: CUpointer_attribute,
    ptr: number | bigint,
  ) => CUresult;
  /** Calls `cuMemPrefetchAsync_v2`. */
  readonly cuMemPrefetchAsync: (
    devPtr: number | bigint,
    count: number | bigint,
    location: CUmemLocation,
    flags: number,
    hStream?: CUstream | null,
  ) => CUresult;
  /** Calls `cuMemAdvise_v2`. */
  readonly cuMemAdvise: (
    devPtr: number | bigint,
    count: number | bigint,
    advice: CUmem_advise,
    location: CUmemLocation,
  ) => CUresult;
  readonly cuMemPrefetchBatchAsync: (
    dptrs: ReadonlyArray<number | bigint>,
    sizes: ReadonlyArray<number | bigint>,
    prefetchLocs: ReadonlyArray<CUmemLocation>,
    prefetchLocIdxs: ReadonlyArray<number | bigint>,
    flags: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  readonly cuMemDiscardBatchAsync: (
    dptrs: ReadonlyArray<number | bigint>,
    sizes: ReadonlyArray<number | bigint>,
    flags: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  readonly cuMemDiscardAndPrefetchBatchAsync: (
    dptrs: ReadonlyArray<number | bigint>,
    sizes: ReadonlyArray<number | bigint>,
    prefetchLocs: ReadonlyArray<CUmemLocation>,
    prefetchLocIdxs: ReadonlyArray<number | bigint>,
    flags: number | bigint,
    hStream?: CUstream | null,
  ) => CUresult;
  readonly cuMemRangeGetAttribute: (
    data: ArrayBufferView,
    dataSize: number | bigint,
    attribute: CUmem_range_attribute,
    devPtr: number | bigint,
    count: number | bigint,
  ) => CUresult;
  readonly cuPointerSetAttribute: (
    value: ArrayBufferView,
    attribute: CUpointer_attribute,
    ptr: number | bigint,
  ) => CUresult;
  readonly cuStreamCreate: (Flags: number) => CUstream;
  readonly cuStreamCreateWithPriority: (flags: number, priority: number) => CUstream;
  readonly cuStreamGetPriority: (hStream?: CUstream | null) => number;
  readonly cuStreamGetDevice: (hStream?: CUstream | null) => number;
  readonly cuStreamGetFlags: (hStream?: CUstream | null) => number;
  readonly cuStreamGetId: (hStream?: CUstream | null) => bigint;
  readonly cuStreamGetCtx: (hStream?: CUstream | null) => CUcontext;
  readonly cuStreamWaitEvent: (hStream: CUstream | null, hEvent: CUevent, Flags: number) => CUresult;
  readonly cuStreamAddCallback: (hStream: CUstream | null, callback: CUstreamCallback, flags: number) => CUresult;
  readonly cuStreamIsCapturing: (hStream?: CUstream | null) => CUstreamCaptureStatus;
  readonly cuStreamAttachMemAsync: (
    hStream: CUstream | null,
    dptr: number | bigint,
    length: number | bigint,
    flags: number,
  ) => CUresult;
  readonly cuStreamQuery: (hStream?: CUstream | null) => CUresult;
  readonly cuStreamSynchronize: (hStream?: CUstream | null) => CUresult;
  /** Calls `cuStreamDestroy_v2`. */
  readonly cuStreamDestroy: (hStream: CUstream) => CUresult;
  readonly cuStreamCopyAttributes: (dst: CUstream, src: CUstream) => CUresult;
  readonly cuStreamGetAttribute: (hStream: CUstream | null, attr: CUlaunchAttributeID) => CUlaunchAttributeValue_result;
  readonly cuStreamSetAttribute: (
    hStream: CUstream | null,
    attr: CUlaunchAttributeID,
    value?: CUlaunchAttributeValue,
  ) => CUresult;
  readonly cuEventCreate: (Flags: number) => CUevent;
  readonly cuEventRecord: (hEvent: CUevent, hStream?: CUstream | null) => CUresult;
  readonly cuEventRecordWithFlags: (hEvent: CUevent, hStream: CUstream | null, flags: number) => CUresult;
  readonly cuEventQuery: (hEvent: CUevent) => CUresult;
  readonly cuEventSynchronize: (hEvent: CUevent) => CUresult;
  /** Calls `cuEventDestroy_v2`. */
  readonly cuEventDestroy: (hEvent: CUevent) => CUresult;
  /** Calls `cuEventElapsedTime_v2`. */
  readonly cuEventElapsedTime: (hStart: CUevent, hEnd: CUevent) => number;
  /** Calls `cuStreamWaitValue32_v2`. */
  readonly cuStreamWaitValue32: (
    stream: CUstream | null,
    addr: number | bigint,
    value: number,
    flags: number,
  ) => CUresult;
  /** Calls `cuStreamWaitValue64_v2`. */
  readonly cuStreamWaitValue64: (
    stream: CUstream | null,
    addr: number | bigint,
    value: number | bigint,
    flags: number,
  ) => CUresult;
  /** Calls `cuStreamWriteValue32_v2`. */
  readonly cuStreamWriteValue32: (
    stream: CUstream | null,
    addr: number | bigint,
    value: number,
    flags: number,
  ) => CUresult;
  /** Calls `cuStreamWriteValue64_v2`. */
  readonly cuStreamWriteValue64: (
    stream: CUstream | null,
    addr: number | bigint,
    value: number | bigint,
    flags: number,
  ) => CUresult;
  /** Calls `cuStreamBatchMemOp_v2`. */
  readonly cuStreamBatchMemOp: (
    stream: CUstream | null,
    paramArray: ReadonlyArray<CUstreamBatchMemOpParams>,
    flags: number,
  ) => CUresult;
  readonly cuFuncGetAttribute: (attrib: CUfunction_attribute, hfunc: CUfunction) => number;
  readonly cuFuncSetAttribute: (hfunc: CUfunction, attrib: CUfunction_attribute, value: number) => CUresult;
  readonly cuFuncSetCacheConfig: (hfunc: CUfunction, config: CUfunc_cache) => CUresult;
  readonly cuFuncGetModule: (hfunc: CUfunction) => CUmodule;
  readonly cuFuncGetName: (hfunc: CUfunction) => string;
  readonly cuFuncGetParamInfo: (
    func: CUfunction,
    paramIndex: number | bigint,
  ) => { paramOffset: bigint; paramSize: bigint };
  readonly cuFuncIsLoaded: (function_: CUfunction) => CUfunctionLoadingState;
  readonly cuFuncLoad: (function_: CUfunction) => CUresult;
  readonly cuLaunchKernel: (
    f: CUfunction,
    gridDimX: number,
    gridDimY: number,
    gridDimZ: number,
    blockDimX: number,
    blockDimY: number,
    blockDimZ: number,
    sharedMemBytes: number,
    hStream: CUstream | null,
    kernelParams: ReadonlyArray<ArrayBufferView>,
  ) => CUresult;
  readonly cuLaunchKernelEx: (
    config: CUlaunchConfig,
    f: CUfunction,
    kernelParams: ReadonlyArray<ArrayBufferView>,
  ) => CUresult;
  readonly cuLaunchCooperativeKernel: (
    f: CUfunction,
    gridDimX: number,
    gridDimY: number,
    gridDimZ: number,
    blockDimX: number,
    blockDimY: number,
    blockDimZ: number,
    sharedMemBytes: number,
    hStream: CUstream | null,
    kernelParams: ReadonlyArray<ArrayBufferView>,
  ) => CUresult;
  readonly cuLaunchHostFunc: (hStream: CUstream | null, fn: CUhostFn) => CUresult;
  readonly cuOccupancyMaxActiveBlocksPerMultiprocessor: (
    func: CUfunction,
    blockSize: number,
    dynamicSMemSize: number | bigint,
  ) => number;
  readonly cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags: (
    func: CUfunction,
    blockSize: number,
    dynamicSMemSize: number | bigint,
    flags: number,
  ) => number;
  readonly cuOccupancyAvailableDynamicSMemPerBlock: (func: CUfunction, numBlocks: number, blockSize: number) => bigint;
  readonly cuOccupancyMaxPotentialClusterSize: (func: CUfunction, config?: CUlaunchConfig) => number;
  readonly cuOccupancyMaxActiveClusters: (func: CUfunction, config?: CUlaunchConfig) => number;
  readonly cuDeviceCanAccessPeer: (dev: number, peerDev: number) => number;
  readonly cuCtxEnablePeerAccess: (peerContext: CUcontext, Flags: number) => CUresult;
  readonly cuCtxDisablePeerAccess: (peerContext: CUcontext) => CUresult;
  readonly cuDeviceGetP2PAttribute: (attrib: CUdevice_P2PAttribute, srcDevice: number, dstDevice: number) => number;
  readonly cuDeviceGetP2PAtomicCapabilities: (
    operations: ReadonlyArray<CUatomicOperation>,
    srcDevice: number,
    dstDevice: number,
  ) => Array<number>;
}
